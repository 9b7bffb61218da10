stepscope_test(knowledge LABELS threads DEPS catalog fusion llm results)
