if(TARGET standin_process)
  stepscope_benchmark(inject standin_process)
endif()
