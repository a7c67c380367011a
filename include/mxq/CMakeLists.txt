# mxq_tablegen(input.td output flag [output flag ...])
macro(mxq_tablegen input)
  set(LLVM_TARGET_DEFINITIONS ${input})
  set(pairs ${ARGN})
  while(pairs)
    list(POP_FRONT pairs output flags)
    separate_arguments(flags)
    cmake_path(GET output PARENT_PATH directory)
    file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/${directory})
    mlir_tablegen(${output} ${flags})
  endwhile()
endmacro()

mxq_tablegen(Dialect/IR/MxqOps.td
  Dialect/IR/MxqDialect.h.inc -gen-dialect-decls
  Dialect/IR/MxqDialect.cpp.inc -gen-dialect-defs
  Dialect/IR/MxqEnums.h.inc -gen-enum-decls
  Dialect/IR/MxqEnums.cpp.inc -gen-enum-defs
  Dialect/IR/MxqAttrs.h.inc -gen-attrdef-decls
  Dialect/IR/MxqAttrs.cpp.inc -gen-attrdef-defs
  Dialect/IR/MxqTypes.h.inc -gen-typedef-decls
  Dialect/IR/MxqTypes.cpp.inc -gen-typedef-defs
  Dialect/IR/MxqOps.h.inc -gen-op-decls
  Dialect/IR/MxqOps.cpp.inc -gen-op-defs)
mxq_tablegen(Dialect/IR/TileOps.td
  Dialect/IR/TileOps.h.inc -gen-op-decls
  Dialect/IR/TileOps.cpp.inc -gen-op-defs)
mxq_tablegen(Dialect/IR/AllOps.td docs/dialect.md "-gen-dialect-doc -dialect=mxq")
mxq_tablegen(Dialect/IR/Interfaces.td
  Dialect/IR/Interfaces.h.inc -gen-op-interface-decls
  Dialect/IR/Interfaces.cpp.inc -gen-op-interface-defs)
mxq_tablegen(Dialect/Transforms/Passes.td
  Dialect/Transforms/Passes.h.inc "-gen-pass-decls -name=Transform")
mxq_tablegen(Conversion/Passes.td
  Conversion/Passes.h.inc "-gen-pass-decls -name=Conversion")
mxq_tablegen(Import/Passes.td Import/Passes.h.inc "-gen-pass-decls -name=Import")
mxq_tablegen(Pipelines/AllPasses.td docs/passes.md -gen-pass-doc)
add_public_tablegen_target(MxqTableGen)
# If MLIR is in the same build, its headers must be generated first too.
add_dependencies(MxqTableGen mlir-headers)

# A compiled library's header repeats this one.
set(runtime_header ${PROJECT_SOURCE_DIR}/include/mxq-c/runtime.h)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${runtime_header})
file(READ ${runtime_header} text)
file(CONFIGURE OUTPUT Compiler/RuntimeHeader.inc CONTENT "R\"c(@text@)c\"\n" @ONLY)
