stepscope_test(diagnosis DEPS logs request_files server_diff)
