stepscope_test(serving DEPS api tune formats results)
