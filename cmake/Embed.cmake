# stepscope_embed(TARGET FOLDER): compiles every file under FOLDER into TARGET, for base/core/resources.h.
function(stepscope_embed target folder)
  file(GLOB_RECURSE names CONFIGURE_DEPENDS RELATIVE ${folder} ${folder}/*)
  set(blobs "")
  set(rows "")
  set(paths "")
  set(index 0)
  foreach(name IN LISTS names)
    set(symbol stepscope_resource_${index})
    string(APPEND blobs
      "asm(R\"(.pushsection .rodata\n${symbol}:\n.incbin \"${folder}/${name}\"\n${symbol}_end:\n.popsection)\");\n"
      "extern \"C\" [[gnu::visibility(\"hidden\")]] const char ${symbol}[], ${symbol}_end[];\n")
    string(APPEND rows "    {\"${name}\", {${symbol}, ${symbol}_end}},\n")
    list(APPEND paths ${folder}/${name})
    math(EXPR index "${index} + 1")
  endforeach()
  set(source ${CMAKE_CURRENT_BINARY_DIR}/embedded.cc)
  file(CONFIGURE OUTPUT ${source} @ONLY CONTENT
    "#include \"base/core/resources.h\"\n@blobs@\nconst std::vector<stepscope::Resource>& stepscope::AllResources() {\n  static const std::vector<Resource> all = {\n@rows@  };\n  return all;\n}\n")
  set_source_files_properties(${source} PROPERTIES OBJECT_DEPENDS "${paths}" SKIP_UNITY_BUILD_INCLUSION ON)
  target_sources(${target} PRIVATE ${source})
endfunction()
