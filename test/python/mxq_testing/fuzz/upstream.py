"""Upstream's ops for the generator, each with its model in NumPy.

They update and alias earlier values, which a later op or a result may still read.
"""

import math
from dataclasses import replace

import numpy as np

from mxq_testing.fuzz.programs import MLIR_ELEMENT_TYPES, Type


def make_static_type(shape, dtype):
    shape = tuple(shape)
    return Type(shape, shape, dtype)


def replace_window(array, window, values):
    result = array.copy()
    result[window] = values
    return result


class UpstreamOps:
    """Part of `Generator`. Each op takes a tensor of floats."""

    def list_upstream_ops(self):
        updates = [self.insert_slice, self.add_in_place, self.update_in_loop, self.copy_vector]
        aliases = [self.cast, self.extract_slice, self.flatten, self.select]
        return [*updates, *aliases, self.pad, self.concat, self.transpose, self.add_remainder]

    def cast(self, x, sizes=None):
        type = replace(x.type, sizes=sizes or self.sample_sizes(x.type.shape))
        return self.add_step(type, "$ = tensor.cast $0 : @0 to @", x, model=lambda a: a)

    def make_static(self, x):
        return x if x.type.sizes == x.type.shape else self.cast(x, x.type.shape)

    def sample_window(self, shape):
        """Returns slices, their shape, and their MLIR text, whose last offset is `$offset`."""
        window = []
        for size in shape:
            start = self.random.randrange(size) if size and self.sample_bool(0.5) else 0
            window.append(slice(start, self.random.randint(start, size), self.choose([1, 1, 2])))
            if self.sample_bool(0.5):
                window[-1] = slice(0, size, 1)
        sizes = [len(range(each.start, each.stop, each.step)) for each in window]
        offsets = ", ".join([*(str(each.start) for each in window[:-1]), "$offset"])
        return tuple(window), sizes, f"[{offsets}] {sizes} {[each.step for each in window]}"

    def add_dynamic_index(self, value, operand_index):
        """Returns an argument, and MLIR that reads it from `operand_index` into `$offset`."""
        text = f"""$int = tensor.extract ${operand_index}[] : @{operand_index}
          $offset = arith.index_cast $int : i32 to index\n"""
        return self.add_array_argument(np.array(value, "i4")), text

    def extract_slice(self, x):
        if not math.prod(x.type.shape):
            return None
        window, shape, bounds = self.sample_window(x.type.shape)
        offset, text = self.add_dynamic_index(window[-1].start, 1)
        text += f"$ = tensor.extract_slice $0{bounds} : @0 to @"
        type = make_static_type(shape, x.type.dtype)
        return self.add_step(type, text, x, offset, model=lambda a, _: a[window])

    def insert_slice(self, x):
        """The source may overlap the window that it replaces."""
        if not math.prod(x.type.shape):
            return None
        window, shape, bounds = self.sample_window(x.type.shape)
        type = make_static_type(shape, x.type.dtype)
        if self.sample_bool(0.5):
            source = self.add_argument(type)
        else:
            corner = tuple(map(slice, shape))
            text = f"$ = tensor.extract_slice $0{[0] * len(shape)} {shape} {[1] * len(shape)}"
            source = self.add_step(type, text + " : @0 to @", x, model=lambda a: a[corner])
        offset, text = self.add_dynamic_index(window[-1].start, 2)
        text += f"$ = tensor.insert_slice $1 into $0{bounds} : @1 into @"
        return self.add_step(
            x.type, text, x, source, offset, model=lambda a, b, _: replace_window(a, window, b)
        )

    def add_in_place(self, x):
        text = f"$ = linalg.add ins($0, $1 : @, @) outs(${self.choose([0, 1])} : @) -> @"
        return self.add_step(x.type, text, x, self.find_same_typed_value(x), model=np.add)

    def update_in_loop(self, x):
        """The other operand may be the loop's initial value."""
        count = self.choose([0, 1, 3])
        limit, text = self.add_dynamic_index(count, 2)
        text += """$zero = arith.constant 0 : index
          $one = arith.constant 1 : index
          $ = scf.for $i = $zero to $offset step $one iter_args($a = $0) -> @ {
            $next = linalg.sub ins($a, $1 : @, @) outs($a : @) -> @
            scf.yield $next : @
          }"""

        def model(a, b, _):
            for _ in range(count):
                a = a - b
            return a

        return self.add_step(x.type, text, x, self.find_same_typed_value(x), limit, model=model)

    def copy_vector(self, x):
        """Copies within the first row. Out-of-bounds lanes read as 1, and are not written."""
        if not math.prod(x.type.shape):
            return None
        size, width = x.type.shape[-1], self.choose([1, 4, 7, 32])
        start, element = self.random.randrange(size), MLIR_ELEMENT_TYPES[x.type.dtype]
        row, vector = "$zero, " * (len(x.type.shape) - 1), f"vector<{width}x{element}>"
        offset, text = self.add_dynamic_index(start, 1)
        text += f"""$zero = arith.constant 0 : index
          $pad = arith.constant 1.0 : {element}
          $lanes = vector.transfer_read $0[{row}$offset], $pad : @, {vector}
          $ = vector.transfer_write $lanes, $0[{row}$zero] : {vector}, @"""

        def model(a, _):
            first_row = (0,) * (a.ndim - 1)
            lanes = np.concatenate([a[first_row][start:], np.ones(width, a.dtype)])
            return replace_window(a, (*first_row, slice(width)), lanes[: min(width, size)])

        return self.add_step(x.type, text, x, offset, model=model)

    def flatten(self, x):
        *outer, row_length = x.type.shape
        if len(outer) < 2:
            return None
        type = make_static_type((math.prod(outer), row_length), x.type.dtype)
        text = f"$ = tensor.collapse_shape $0 {[[*range(len(outer))], [len(outer)]]} : @0 into @"
        return self.add_step(type, text, self.make_static(x), model=lambda a: a.reshape(type.shape))

    def select(self, x):
        index = self.choose([0, 1])
        text = """$int = tensor.extract $2[] : @2
          $bit = arith.trunci $int : i32 to i1
          $ = arith.select $bit, $1, $0 : @"""
        operands = x, self.find_same_typed_value(x), self.add_array_argument(np.array(index, "i4"))
        return self.add_step(x.type, text, *operands, model=lambda *values: values[index])

    def pad(self, x):
        low, high = ([self.choose([0, 0, 1, 3]) for _ in x.type.shape] for _ in range(2))
        type = make_static_type(map(sum, zip(low, x.type.shape, high, strict=True)), x.type.dtype)
        indices = (f"$i{dim}: index" for dim in range(len(low)))
        element = MLIR_ELEMENT_TYPES[x.type.dtype]
        text = f"""$value = arith.constant 2.0 : {element}
          $ = tensor.pad $0 low{low} high{high} {{
          ^bb0({", ".join(indices)}):
            tensor.yield $value : {element}
          }} : @0 to @"""
        widths = list(zip(low, high, strict=True))
        return self.add_step(
            type, text, self.make_static(x), model=lambda a: np.pad(a, widths, constant_values=2)
        )

    def concat(self, x):
        x, axis = self.make_static(x), self.random.randrange(len(x.type.shape))
        shape = (size * (1 + (dim == axis)) for dim, size in enumerate(x.type.shape))
        return self.add_step(
            make_static_type(shape, x.type.dtype),
            f"$ = tensor.concat dim({axis}) $0, $1 : (@0, @1) -> @",
            x,
            self.find_same_typed_value(x),
            model=lambda *pair: np.concatenate(pair, axis),
        )

    def transpose(self, x):
        order = self.random.sample(range(len(x.type.shape)), len(x.type.shape))
        type = make_static_type((x.type.shape[dim] for dim in order), x.type.dtype)
        text = f"""$empty = tensor.empty() : @
          $ = linalg.transpose ins($0 : @0) outs($empty : @) permutation = {order}"""
        return self.add_step(type, text, self.make_static(x), model=lambda a: a.transpose(order))

    def add_remainder(self, x):
        integers = (self.numpy_random.integers(low, 100, x.type.shape, "i4") for low in (-100, 1))
        text = """$rest = arith.remsi $1, $2 : @1
          $floats = arith.sitofp $rest : @1 to @
          $ = arith.addf $0, $floats : @"""
        operands = (self.add_array_argument(each, x.type.sizes) for each in integers)
        return self.add_step(
            x.type, text, x, *operands, model=lambda a, b, c: a + np.fmod(b, c).astype(a.dtype)
        )
