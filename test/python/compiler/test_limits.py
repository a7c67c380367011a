"""A module that exceeds a limit, or that LLVM cannot compile, is an error."""

import numpy as np
import pytest

import mxq
from mxq_testing.formats import f32
from mxq_testing.ir import format_function
from mxq_testing.processes import run_opt

DEEP_SOURCES = {
    "arrays": lambda depth: f"module attributes {{a.b = {'[' * depth}{']' * depth}}} {{}}",
    "regions": lambda depth: (
        f"func.func @f(%c: i1) {{ {'scf.if %c {' * depth}{'}' * depth} return }}"
    ),
    "types": lambda depth: f"module attributes {{a.b = {'tuple<' * depth}{'>' * depth}}} {{}}",
    "negations": lambda depth: f"#map = affine_map<(i) -> ({'- ' * depth}i)>",
}


@pytest.mark.parametrize("kind", DEEP_SOURCES)
def test_nesting_above_limit_is_rejected(kind):
    mxq.compile(DEEP_SOURCES[kind](250))
    message = "1: error: nesting is deeper than the limit of 256"
    source = DEEP_SOURCES[kind](100_000)
    with pytest.raises(ValueError, match=message):
        mxq.compile(source)
    assert message in run_opt(source).stderr


def test_brackets_in_strings_and_comments_do_not_nest():
    brackets = "([{<" * 300
    program = mxq.compile(f'// {brackets}\nmodule attributes {{a.b = "\\"{brackets}"}} {{}}')
    assert dir(program) == []


def test_nesting_through_aliases_above_limit_is_rejected():
    aliases = "".join(f"#a{index + 1} = [#a{index}]\n" for index in range(100_000))
    with pytest.raises(ValueError, match="nested deeper than the limit of 2048"):
        mxq.compile(f"#a0 = []\n{aliases}module attributes {{a.b = #a100000}} {{}}")


def test_vector_above_limit_is_rejected():
    body = "%v = vector.broadcast %a0 : f32 to vector<1024x1024xf32>\n"
    body += "%r0 = vector.extract %v[5, 5] : f32 from vector<1024x1024xf32>"
    with pytest.raises(ValueError, match="more elements than the limit of 16384"):
        mxq.compile(format_function(["f32"], body, "f32"))


def test_llvm_failure_is_an_error_and_next_module_compiles():
    body = """%id = nvvm.read.ptx.sreg.tid.x : i32
      %r0 = arith.addi %id, %a0 : i32"""
    for _ in range(2):
        with pytest.raises(ValueError, match="LLVM cannot compile the module"):
            mxq.compile(format_function(["i32"], body, "i32"))
    assert (
        mxq.compile(format_function(["f32"], "%r0 = arith.negf %a0 : f32", "f32")).main(f32(2))
        == -2
    )


def test_long_update_chain_preserves_live_versions():
    """Bufferization splits such a chain with copies, and then removes them."""
    count, live_versions = 100, (15, 16, 17, 50, 99)
    body = "".join(
        f"""%t{index + 1} = tensor.insert_slice %a1 into {f"%t{index}" if index else "%a0"}
            [{index}] [2] [1] : tensor<2xf32> into tensor<128xf32>\n"""
        for index in range(count)
    )
    body += "".join(
        f"%r{index} = arith.negf %t{version} : tensor<128xf32>\n"
        for index, version in enumerate((*live_versions, count))
    )
    types = ["tensor<128xf32>"] * (len(live_versions) + 1)
    x = np.zeros(128, f32)
    main = mxq.compile(format_function([types[0], "tensor<2xf32>"], body, *types)).main
    for actual, version in zip(main(x, f32([1, 2])), (*live_versions, count), strict=True):
        np.testing.assert_array_equal(-actual, [1] * version + [2] + [0] * (127 - version))
    assert not x.any()


def test_outlined_loops_keep_their_results_and_checks():
    """In a function with more than 128 loops, each loop is outlined."""
    count, vector = 150, "tensor<4xf32>"
    body = "%c0 = arith.constant 0 : index\n%c1 = arith.constant 1 : index\n"
    for index in range(count):
        body += f"""%{f"t{index + 1}" if index + 1 < count else "r0"} =
          scf.for %i = %c0 to %a1 step %c1 iter_args(%t = {f"%t{index}" if index else "%a0"})
              -> {vector} {{
            %x = tensor.extract %t[%i] : {vector}
            %y = arith.addf %x, %a2 : f32
            %next = tensor.insert %y into %t[%i] : {vector}
            scf.yield %next : {vector}
          }}\n"""
    main = mxq.compile(format_function([vector, "index", "f32"], body, vector)).main
    assert main(np.zeros(4, f32), 3, f32(1)).tolist() == [count, count, count, 0]
    with pytest.raises(ValueError, match=r"tensor\.extract at source:7:18: .* 4"):
        main(np.zeros(4, f32), 5, f32(1))
