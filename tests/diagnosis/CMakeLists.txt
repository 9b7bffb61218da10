stepscope_test(diagnosis DEPS logs server_diff)
