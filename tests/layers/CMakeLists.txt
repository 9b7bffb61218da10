stepscope_test(layers DEPS layers roofline render inputs synth)
target_sources(layers_test PRIVATE ${PROJECT_SOURCE_DIR}/src/report/layers_report.cc
                                   ${PROJECT_SOURCE_DIR}/src/report/roofline_report.cc)
