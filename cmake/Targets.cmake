# One folder is one target, made of all the .cc files in it.

function(stepscope_add_folders parent)
  set(top ${PROJECT_SOURCE_DIR}/${parent})
  file(GLOB lists CONFIGURE_DEPENDS ${top}/*/CMakeLists.txt ${top}/*/*/CMakeLists.txt)
  foreach(list IN LISTS lists)
    get_filename_component(folder ${list} DIRECTORY)
    add_subdirectory(${folder})
  endforeach()
endfunction()

# stepscope_library(NAME dependency...)
function(stepscope_library name)
  file(GLOB sources CONFIGURE_DEPENDS *.cc)
  add_library(${name} STATIC ${sources})
  target_include_directories(${name} PUBLIC ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(${name} PUBLIC ${ARGN})
endfunction()

# stepscope_test(NAME [PROGRAM] [LABELS label...] DEPS dependency...)
# Builds NAME_test from the folder's *_test.cc. PROGRAM: the tests run the stepscope program.
# A test with the label "threads" also runs under TSan.
function(stepscope_test name)
  cmake_parse_arguments(arg "PROGRAM" "" "LABELS;DEPS" ${ARGN})
  file(GLOB sources CONFIGURE_DEPENDS *_test.cc)
  add_executable(${name}_test ${sources})
  target_link_libraries(${name}_test PRIVATE test_support GTest::gmock_main ${arg_DEPS})
  # Optimising GoogleTest's macros takes far longer than running them.
  target_compile_options(${name}_test PRIVATE -O0)
  if(arg_PROGRAM)
    add_dependencies(${name}_test stepscope)
  endif()
  add_test(NAME ${name} COMMAND ${name}_test --gtest_brief=1)
  set_tests_properties(${name} PROPERTIES LABELS "${arg_LABELS}" TIMEOUT 900)
  if("threads" IN_LIST arg_LABELS)
    if(NOT TARGET threaded_tests)
      add_custom_target(threaded_tests)
    endif()
    add_dependencies(threaded_tests ${name}_test)
  endif()
endfunction()

# Runs each of the folder's *_test.py as a test, with the program's path in $STEPSCOPE. Processes, signals, terminals
# and sockets are shorter to test in Python.
function(stepscope_python_tests)
  find_package(Python3 3.9 REQUIRED COMPONENTS Interpreter)
  file(GLOB suites CONFIGURE_DEPENDS *_test.py)
  foreach(suite IN LISTS suites)
    get_filename_component(module ${suite} NAME_WE)
    string(REGEX REPLACE "_test$" "" name ${module})
    add_test(NAME ${name} COMMAND ${Python3_EXECUTABLE} -B -m unittest ${module}
             WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
    set_tests_properties(${name} PROPERTIES TIMEOUT 900 ENVIRONMENT STEPSCOPE=${PROJECT_BINARY_DIR}/bin/stepscope)
  endforeach()
endfunction()

# stepscope_benchmark(NAME dependency...): NAME_bench from the folder's *_bench.cc, built only on request.
function(stepscope_benchmark name)
  file(GLOB sources CONFIGURE_DEPENDS *_bench.cc)
  add_executable(${name}_bench EXCLUDE_FROM_ALL ${sources})
  target_include_directories(${name}_bench PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(${name}_bench PRIVATE benchmark::benchmark_main ${ARGN})
endfunction()

# Never -O0: the linker may take this target's copy of a template, such as std::string's, for the whole program.
function(stepscope_optimise_lightly target)
  target_compile_options(${target} PRIVATE $<$<CONFIG:Release>:-O1>)
endfunction()
