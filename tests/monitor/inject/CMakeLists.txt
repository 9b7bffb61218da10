# Under TSan the comparison with triage is left out: it is not worth building the whole program once more.
if(NOT STEPSCOPE_SANITIZE STREQUAL "thread")
  set(program PROGRAM)
endif()
stepscope_test(inject ${program} LABELS threads DEPS collect kineto standin_process)
if(NOT program)
  target_compile_definitions(inject_test PRIVATE WITHOUT_PROGRAM)
endif()
