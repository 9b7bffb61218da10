# A stand-in engine, CUDA driver, CUPTI and rocprofiler-sdk, for running the injected library with no GPU.
# The target standin builds all that can be built here. engine.cc lists the commands.
add_executable(standin_engine engine.cc)
target_include_directories(standin_engine PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(standin_engine PRIVATE ${CMAKE_DL_LIBS})
add_custom_target(standin DEPENDS standin_engine stepscope_inject)

add_library(standin_process STATIC engine_process.cc)
target_include_directories(standin_process PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(standin_process PUBLIC snapshot)
target_compile_options(standin_process PRIVATE -O0)
add_dependencies(standin_process standin)

# standin_library(TARGET FOLDER FILE source...): lib/standin/FOLDER/FILE, with FILE as its soname.
function(standin_library target folder file)
  add_library(${target} MODULE ${ARGN})
  set_target_properties(${target} PROPERTIES PREFIX "" SUFFIX "" OUTPUT_NAME ${file}
                                             LIBRARY_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/standin/${folder})
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(${target} PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
  target_link_options(${target} PRIVATE LINKER:-soname,${file})
  add_dependencies(standin ${target})
endfunction()

standin_library(standin_rocm rocm librocprofiler-sdk.so.1 rocm/sdk.cc)
# It never frees its state, which would count as a leak if the library were unloaded.
target_link_options(standin_rocm PRIVATE LINKER:-z,nodelete)
find_path(STEPSCOPE_ROCM_INCLUDE rocprofiler-sdk/buffer_tracing.h HINTS $ENV{ROCM_PATH}/include /opt/rocm/include)
if(STEPSCOPE_ROCM_INCLUDE)
  target_sources(standin_rocm PRIVATE rocm/layout.cc)
  target_include_directories(standin_rocm SYSTEM PRIVATE ${STEPSCOPE_ROCM_INCLUDE})
  target_compile_definitions(standin_rocm PRIVATE __HIP_PLATFORM_AMD__)
endif()

include(FindCupti.cmake)
foreach(major 12 13)
  standin_find_cupti(${major} includes real_library)
  if(NOT real_library)
    message(STATUS "No suitable CUPTI ${major}, so its tests will skip; scripts/cupti installs it")
    continue()
  endif()
  standin_library(standin_driver${major} cuda${major} libcuda.so.1 cuda/driver.cc cuda/layout.cc)
  standin_library(standin_cupti${major} cuda${major} libcupti.so.${major} cuda/cupti.cc cuda/activity.cc cuda/script.cc
                  cuda/kineto.cc)
  foreach(target standin_driver${major} standin_cupti${major})
    target_include_directories(${target} SYSTEM PRIVATE ${includes})
  endforeach()
  file(MAKE_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/standin/real${major})
  file(CREATE_LINK ${real_library} ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/standin/real${major}/libcupti.so.${major} SYMBOLIC)
endforeach()
