"""Invalid sizes, indices and divisors are errors that name the op, its location and the values."""

import re
import subprocess
import sys
from typing import NamedTuple

import numpy as np
import pytest

import mxq
from mxq_testing.backends import UNCHECKED_BACKENDS
from mxq_testing.formats import f32

FUNCTION_TEMPLATE = """!v = tensor<?xf32>
!m = tensor<?x?xf32>
#id = affine_map<(i) -> (i)>
func.func @{name}(%x: !v, %y: !v, %i: index, %j: index) -> !v {{
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f32
  {body}
  return %r : !v
}}"""
GENERIC_TEMPLATE = 'linalg.generic {{indexing_maps = [{}#id], iterator_types = ["parallel"]}}'
INTEGER_OP_TEMPLATE = """%a = arith.fptosi %x : !v to tensor<?xi32>
  %b = arith.fptosi %y : !v to tensor<?xi32>
  %q = {} %a, %b : tensor<?xi32>
  %r = arith.sitofp %q : tensor<?xi32> to !v"""
BUFFER_TEMPLATE = """%n = tensor.dim %x, %c0 : !v
  %m = memref.alloc(%n) : memref<?xf32>
  bufferization.materialize_in_destination %x in writable %m : (!v, memref<?xf32>) -> ()
  {}
  %r = bufferization.to_tensor %m restrict : memref<?xf32> to !v"""


class Call(NamedTuple):
    x: tuple = (1, 2, 3, 4)
    y: tuple = (5, 6)
    i: int = 0
    j: int = 0

    def make_arguments(self):
        return np.array(self.x, f32), np.array(self.y, f32), self.i, self.j


# The body, a valid call with its result, and invalid calls with their messages.
CASES = {
    "elementwise": (
        "%r = arith.addf %x, %y : !v",
        (Call(x=(1, 2)), [6, 8]),
        (Call(), "arith.addf at source:8:8: dimension 0 of operand 1 is 2, expected 4"),
        (Call(x=(1,)), "dimension 0 of operand 1 is 2, expected 1"),
    ),
    "convolution": (
        """%e = tensor.splat %zero[%i] : !v
          %r = linalg.conv_1d ins(%x, %y : !v, !v) outs(%e : !v) -> !v""",
        (Call(i=3), [17, 28, 39]),
        (Call(i=4), "linalg.conv_1d at source:9:16: dimension 0 of operand 0 is 4, and is indexed"),
        (Call(i=-1), "tensor.splat at source:8:8: dimension 0 has the negative size -1"),
    ),
    "cast_of_a_result": (
        """%n = arith.negf %x : !v
          %s = tensor.cast %n : !v to tensor<4xf32>
          %t = arith.addf %s, %s : tensor<4xf32>
          %r = tensor.cast %t : tensor<4xf32> to !v""",
        (Call(), [-2, -4, -6, -8]),
        (Call(x=(1, 2)), "tensor.cast at source:9:16: dimension 0 of the result is 2, expected 4"),
    ),
    "cast_of_a_slice": (
        """%n = tensor.extract_slice %x[0] [%i] [1] : !v to !v
          %s = tensor.cast %n : !v to tensor<3xf32>
          %t = arith.negf %s : tensor<3xf32>
          %r = tensor.cast %t : tensor<3xf32> to !v""",
        (Call(i=3), [-1, -2, -3]),
        (Call(x=(1,), i=1), "dimension 0 of the result is 1, expected 3"),
    ),
    "extract_slice": (
        "%r = tensor.extract_slice %x[%i] [%j] [2] : !v to !v",
        (Call(i=1, j=2), [2, 4]),
        (
            Call(i=2, j=2),
            "offset 2, size 2 and stride 2 are out of bounds for dimension 0 of size 4",
        ),
        (Call(i=-1, j=1), "offset -1"),
        (Call(j=-1), "size -1"),
        (Call(j=2**63 - 1), "out of bounds"),
    ),
    "insert_slice": (
        "%r = tensor.insert_slice %y into %x[%i] [%j] [1] : !v into !v",
        (Call(i=2, j=2), [1, 2, 5, 6]),
        (Call(i=3, j=2), "tensor.insert_slice at source:8:8: offset 3, size 2"),
        (Call(j=3), "dimension 0 of the source is 2, expected 3"),
    ),
    "insert_slice_in_place": (
        """%copy = arith.negf %x : !v
          %e = tensor.empty() : tensor<2xf32>
          %f = linalg.fill ins(%zero : f32) outs(%e : tensor<2xf32>) -> tensor<2xf32>
          %r = tensor.insert_slice %f into %copy[%i] [2] [1] : tensor<2xf32> into !v""",
        (Call(i=1), [-1, 0, 0, -4]),
        (Call(i=2**40), f"offset {2**40}, size 2"),
    ),
    "elements": (
        """%e = tensor.extract %y[%i] : !v
          %r = tensor.insert %e into %x[%j] : !v""",
        (Call(i=1, j=3), [1, 2, 3, 6]),
        (Call(i=2), "tensor.extract at source:8:8: index 2 is out of bounds for dimension 0 of"),
        (Call(j=-1), "tensor.insert at source:9:16: index -1"),
    ),
    "lookup_in_a_kernel": (
        f"""%r = {GENERIC_TEMPLATE.format("")} outs(%y : !v) {{
          ^bb0(%position: f32):
            %integer = arith.fptosi %position : f32 to i64
            %index = arith.index_cast %integer : i64 to index
            %e = tensor.extract %x[%index] : !v
            linalg.yield %e : f32
          }} -> !v""",
        (Call(y=(3, 0)), [4, 1]),
        (Call(y=(1, 2**40)), f"tensor.extract at source:12:18: index {2**40} is out of bounds"),
        (Call(x=(), y=(0,)), "index 0 is out of bounds for dimension 0 of size 0"),
    ),
    "expand_shape": (
        """%e = tensor.expand_shape %x [[0, 1]] output_shape [%i, %j] : !v into !m
          %r = tensor.collapse_shape %e [[0, 1]] : !m into !v""",
        (Call(i=2, j=2), [1, 2, 3, 4]),
        (Call(i=2, j=3), "dimension 0 is 4, and is expanded into sizes whose product is 6"),
        (Call(i=-2, j=-2), "negative size -2"),
        (Call(i=2**62 + 1, j=4), "expanded into"),
    ),
    "reshape": (
        """%s = tensor.from_elements %i : tensor<1xindex>
          %r = tensor.reshape %x(%s) : (!v, tensor<1xindex>) -> !v""",
        (Call(i=4), [1, 2, 3, 4]),
        (Call(i=5), "the shape has 5 elements, expected 4"),
    ),
    "concat": (
        """%a = tensor.splat %zero[%c1, %i] : !m
          %b = tensor.splat %zero[%c1, %j] : !m
          %c = tensor.concat dim(0) %a, %b : (!m, !m) -> !m
          %r = tensor.collapse_shape %c [[0, 1]] : !m into !v""",
        (Call(i=2, j=2), [0, 0, 0, 0]),
        (
            Call(i=2, j=3),
            "tensor.concat at source:10:16: dimension 1 of operand 1 is 3, expected 2",
        ),
    ),
    "pad": (
        """%r = tensor.pad %y low[%i] high[1] { ^bb0(%k: index): tensor.yield %zero : f32 }
          : !v to !v""",
        (Call(i=1), [0, 5, 6, 0]),
        (Call(i=-1), "the padding of dimension 0 is -1"),
    ),
    "transfer_write": (
        """%v = arith.constant dense<7.0> : vector<2xf32>
          %r = vector.transfer_write %v, %x[%i] {in_bounds = [true]} : vector<2xf32>, !v""",
        (Call(i=2), [1, 2, 7, 7]),
        (Call(i=3), "vector.transfer_write at source:9:16: offset 3, size 2"),
    ),
    "store": (
        BUFFER_TEMPLATE.format("memref.store %zero, %m[%i] : memref<?xf32>"),
        (Call(i=1), [1, 0, 3, 4]),
        (Call(i=4), "memref.store at source:11:3: index 4 is out of bounds"),
    ),
    "masked_store": (
        BUFFER_TEMPLATE.format("""%mask = vector.create_mask %j : vector<4xi1>
          %v = vector.broadcast %zero : f32 to vector<4xf32>
          vector.maskedstore %m[%i], %mask, %v : memref<?xf32>, vector<4xi1>, vector<4xf32>"""),
        (Call(i=2, j=2), [1, 2, 0, 0]),
        (Call(i=2, j=3), "a lane from element 2 on is out of bounds for 4 elements"),
    ),
    "division": (
        INTEGER_OP_TEMPLATE.format("arith.divsi"),
        (Call(x=(-11, 12)), [-2, 2]),
        (Call(x=(1, 1), y=(1, 0)), "arith.divsi at source:10:8: integer division by zero"),
        (Call(x=(-(2**31),), y=(-1,)), "the minimum integer divided by -1 overflows"),
    ),
    "remainder": (
        INTEGER_OP_TEMPLATE.format("arith.remsi"),
        (Call(x=(-(2**31), 7, 7), y=(-1, 4, -4)), [0, 3, 3]),
        (Call(x=(1,), y=(0,)), "arith.remsi at source:10:8: integer division by zero"),
    ),
    "integer_power": (
        INTEGER_OP_TEMPLATE.format("math.ipowi"),
        (Call(x=(0, 2)), [0, 64]),
        (Call(x=(0,), y=(-1,)), "0 has a negative exponent"),
    ),
    "scalar_division": (
        """%n = affine.apply affine_map<()[a, b] -> (a floordiv b)>()[%i, %j]
          %r = tensor.splat %zero[%n] : !v""",
        (Call(i=5, j=2), [0, 0]),
        (Call(i=5), "source:8:8: integer division by zero"),
    ),
    "loop_that_never_runs": (
        """%r = scf.for %k = %c0 to %i step %j iter_args(%h = %x) -> !v {
            %s = arith.addf %x, %y : !v
            %t = arith.addf %h, %s : !v
            scf.yield %t : !v
          }""",
        (Call(j=1), [1, 2, 3, 4]),
        (Call(i=1, j=1), "arith.addf at source:9:18"),
        (Call(i=1), "scf.for at source:8:8: the step is 0"),
    ),
}


def make_source(case):
    return FUNCTION_TEMPLATE.format(name="main", body=CASES[case][0])


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("target", UNCHECKED_BACKENDS.values(), ids=UNCHECKED_BACKENDS)
def test_invalid_call_raises_and_valid_call_then_succeeds(target, case):
    _, (valid_call, expected), *invalid_calls = CASES[case]
    main = target.compile(make_source(case)).main
    for call, message in invalid_calls:
        with pytest.raises(ValueError, match=re.escape(message)):
            main(*call.make_arguments())
        assert main(*valid_call.make_arguments()).tolist() == expected


def test_amd_kernel_reports_its_failed_check():
    main = mxq.compile(make_source("lookup_in_a_kernel"), "gfx950", simulate=True).main
    with pytest.raises(ValueError, match="index 5 is out of bounds for dimension 0 of size 4"):
        main(*Call(y=[5] * 300).make_arguments())


@pytest.mark.parametrize("operands", ["%y, %bias", "%bias, %y"])
@pytest.mark.parametrize("target", UNCHECKED_BACKENDS.values(), ids=UNCHECKED_BACKENDS)
def test_epilogue_checks_its_sizes_before_the_matmul_runs(target, operands):
    main = target.compile(f"""
      !x = tensor<?x32xf32>
      !w = !mxq.tensor<8x32, mxfp4>
      !y = tensor<?x8xf32>
      func.func @main(%x: !x, %w: !w, %bias: !y) -> !y {{
        %y = mxq.scaled_matmul %x, %w : !x, !w -> !y
        %z = arith.addf {operands} : !y
        return %z : !y
      }}""").main
    x, w = np.ones((3000, 32), f32), mxq.quantize(np.ones((8, 32), f32), "mxfp4")
    with pytest.raises(ValueError, match=r"arith.addf at source:7:14: .* is (1|3000), expected"):
        main(x, w, np.ones((1, 8), f32))
    assert (main(x[:2], w, np.ones((2, 8), f32)) == 33).all()


def test_checked_gather_is_not_hoisted_from_loop():
    main = mxq.compile("""
      !table = !mxq.tensor<?x32, mxfp4>
      !rows = tensor<4x32xf32>
      func.func @main(%table: !table, %indices: tensor<?xi32>, %init: !rows, %n: index) -> !rows {
        %c0 = arith.constant 0 : index
        %c1 = arith.constant 1 : index
        %r = scf.for %k = %c0 to %n step %c1 iter_args(%h = %init) -> !rows {
          %rows = mxq.gather %table, %indices : !table, tensor<?xi32> -> !rows
          %s = arith.addf %h, %rows : !rows
          scf.yield %s : !rows
        }
        return %r : !rows
      }""").main
    arguments = (
        mxq.quantize(np.ones((3, 32), f32), "mxfp4"),
        np.zeros(3, "i4"),
        np.ones((4, 32), f32),
    )
    assert (main(*arguments, 0) == 1).all()
    with pytest.raises(ValueError, match=r"at source:8:19: .* got 3 in dimension 0, expected 4"):
        main(*arguments, 1)


def test_mxq_run_reports_a_failed_check(build_directory, tmp_path):
    for index, argument in enumerate(Call().make_arguments()):
        np.save(tmp_path / f"{index}.npy", argument)
    inputs = [f"--input={tmp_path / f'{index}.npy'}" for index in range(4)]
    command = [build_directory / "bin" / "mxq-run", "-", *inputs]
    result = subprocess.run(
        command, input=make_source("elementwise"), capture_output=True, text=True
    )
    assert result.returncode == 1
    assert "arith.addf at <stdin>:8:8: dimension 0 of operand 1 is 2, expected 4" in result.stderr


def test_unbounded_recursion_is_an_error():
    script = '''if True:
        import mxq, pytest
        main = mxq.compile("""func.func @main(%n: i64) -> f64 {
          %c0 = arith.constant 0 : i64
          %c1 = arith.constant 1 : i64
          %one = arith.constant 1.0 : f64
          %done = arith.cmpi eq, %n, %c0 : i64
          %r = scf.if %done -> f64 { scf.yield %one : f64 } else {
            %m = arith.subi %n, %c1 : i64
            %inner = func.call @main(%m) : (i64) -> f64
            %next = arith.addf %inner, %one : f64
            scf.yield %next : f64
          }
          return %r : f64 }""").main
        assert main(1000) == 1001
        with pytest.raises(ValueError, match="recursion has exhausted the stack"):
            main(-1)
    '''
    subprocess.run([sys.executable, "-c", script], check=True)


def test_compress_store_checks_bounds_of_set_lanes():
    body = BUFFER_TEMPLATE.format("""
      %mask = arith.constant dense<[false, true, false, true]> : vector<4xi1>
      %v = vector.broadcast %zero : f32 to vector<4xf32>
      vector.compressstore %m[%i], %mask, %v : memref<?xf32>, vector<4xi1>, vector<4xf32>""")
    main = mxq.compile(FUNCTION_TEMPLATE.format(name="main", body=body)).main
    assert main(*Call(i=2).make_arguments()).tolist() == [1, 2, 0, 0]
    with pytest.raises(ValueError, match="from element 3 on is out of bounds for 4 elements"):
        main(*Call(i=3).make_arguments())
