// RUN: mxq-opt %s --split-input-file --verify-diagnostics | FileCheck %s

// CHECK-LABEL: @accepts_function_attributes
// CHECK-SAME: {mxq.element = "e2m1"}
// CHECK-SAME: {mxq.element = "e8m0"}
// CHECK-SAME: mxq.prepares = "forward", mxq.signature = (f32) -> (), mxq.sources = array<i64: 2, 1>
func.func private @accepts_function_attributes(
    tensor<16xi8> {mxq.element = "e2m1"}, tensor<1xi8> {mxq.element = "e8m0"})
    attributes {mxq.prepares = "forward", mxq.sources = array<i64: 2, 1>,
                mxq.signature = (f32) -> ()}

// CHECK-LABEL: @accepts_op_attributes
// CHECK: arith.addi {{.*}} {mxq.checked}
// CHECK: } {mxq.tasks}
func.func @accepts_op_attributes(%i: index) {
  %end = arith.addi %i, %i {mxq.checked} : index
  scf.parallel (%task) = (%i) to (%end) step (%i) {
  } {mxq.tasks}
  return
}

// -----

// expected-error @+1 {{has the unknown attribute 'mxq.signatur'}}
func.func private @rejects_unknown_name() attributes {mxq.signatur = () -> ()}

// -----

// expected-error @+1 {{attribute 'mxq.signature' must be a function type, got f32}}
func.func private @rejects_signature_of_other_type() attributes {mxq.signature = f32}

// -----

// expected-error @+1 {{attribute 'mxq.signature' is valid only on a function}}
module attributes {mxq.signature = () -> ()} {}

// -----

// expected-error @+1 {{attribute 'mxq.tasks' is valid only on an scf.parallel}}
func.func private @rejects_tasks_outside_loop() attributes {mxq.tasks}

// -----

// expected-error @+1 {{attribute 'mxq.checked' must be a unit attribute, got false}}
module attributes {mxq.checked = false} {}

// -----

// expected-error @+1 {{attribute 'mxq.prepares' requires 'mxq.sources'}}
func.func private @rejects_prepares_alone() attributes {mxq.prepares = "f"}

// -----

// expected-error @+1 {{attribute 'mxq.sources' requires 'mxq.prepares'}}
func.func private @rejects_sources_alone() attributes {mxq.sources = array<i64: 0>}

// -----

// expected-error @+1 {{of distinct, non-negative indices, got array<i64: 1, 1>}}
func.func private @rejects_repeated_source()
    attributes {mxq.prepares = "f", mxq.sources = array<i64: 1, 1>}

// -----

// expected-error @+1 {{of distinct, non-negative indices, got array<i64: -1>}}
func.func private @rejects_negative_source()
    attributes {mxq.prepares = "f", mxq.sources = array<i64: -1>}

// -----

// expected-error @+1 {{must be a non-empty array<i64>}}
func.func private @rejects_empty_sources()
    attributes {mxq.prepares = "f", mxq.sources = array<i64>}

// -----

// expected-error @+1 {{attribute 'mxq.cluster' must be a non-negative i64, got -1}}
module attributes {mxq.cluster = -1} {}

// -----

// expected-error @+1 {{argument 1 attribute 'mxq.element' must name an OCP float encoding}}
func.func private @rejects_other_encoding(f32, tensor<4xi8> {mxq.element = "e3m1"})

// -----

// expected-error @+1 {{argument 0 attribute 'mxq.element' is not valid on an !mxq.tensor}}
func.func private @rejects_element_on_scaled_tensor(!mxq.tensor<32, mxfp4> {mxq.element = "e2m1"})

// -----

// expected-error @+1 {{argument 0 has the unknown attribute 'mxq.checked'}}
func.func private @rejects_op_attribute_on_argument(f32 {mxq.checked})

// -----

// expected-error @+1 {{result 0 has the unknown attribute 'mxq.element'}}
func.func private @rejects_result_attribute() -> (tensor<4xi8> {mxq.element = "e2m1"})
