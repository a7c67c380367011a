// Another compiler's own kernel: y = x * transpose(w), for MXFP4 weights, on one warp.
// It does its own indexing, and uses mxq only to decode and to multiply.

!codes = memref<16x32xi32>
!scales = memref<16x8xi8>
!x = memref<8x256xbf16>
!y = memref<8x16xf32>

module attributes {gpu.container_module} {
  gpu.module @kernels {
    gpu.func @matmul(%codes: !codes, %scales: !scales, %x: !x, %y: !y) kernel {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c2 = arith.constant 2 : index
      %c4 = arith.constant 4 : index
      %c8 = arith.constant 8 : index
      %zeros = arith.constant dense<0.0> : vector<4xf32>
      // A lane has two rows of weights, one row of x, and eight elements of each block.
      %lane = gpu.thread_id x
      %row = arith.divui %lane, %c4 : index
      %row8 = arith.addi %row, %c8 : index
      %slice = arith.remui %lane, %c4 : index

      %result = scf.for %block = %c0 to %c8 step %c1 iter_args(%acc = %zeros) -> vector<4xf32> {
        %first = arith.muli %block, %c4 : index
        %word = arith.addi %first, %slice : index
        %k = arith.muli %word, %c8 : index

        %scale_code0 = memref.load %scales[%row, %block] : !scales
        %scale_code1 = memref.load %scales[%row8, %block] : !scales
        %scale_codes = vector.from_elements %scale_code0, %scale_code1, %scale_code0, %scale_code1
            : vector<4xi8>
        %s = mxq.decode_scales <mxfp4> %scale_codes : vector<4xi8> -> vector<4xf32>
        %s0 = vector.extract %s[0] : f32 from vector<4xf32>
        %s1 = vector.extract %s[1] : f32 from vector<4xf32>

        %codes0 = vector.load %codes[%row, %word] : !codes, vector<1xi32>
        %codes1 = vector.load %codes[%row8, %word] : !codes, vector<1xi32>
        %values0 = mxq.decode_packed <mxfp4> %codes0 scale %s0 : vector<1xi32> -> vector<8xbf16>
        %values1 = mxq.decode_packed <mxfp4> %codes1 scale %s1 : vector<1xi32> -> vector<8xbf16>
        %w0 = vector.bitcast %values0 : vector<8xbf16> to vector<4xi32>
        %w1 = vector.bitcast %values1 : vector<8xbf16> to vector<4xi32>
        %activations = vector.load %x[%row, %k] : !x, vector<8xbf16>
        %b = vector.bitcast %activations : vector<8xbf16> to vector<4xi32>

        // Operand A alternates between the two rows.
        %a0 = vector.shuffle %w0, %w1 [0, 4, 1, 5] : vector<4xi32>, vector<4xi32>
        %a1 = vector.shuffle %w0, %w1 [2, 6, 3, 7] : vector<4xi32>, vector<4xi32>
        %b0 = vector.shuffle %b, %b [0, 1] : vector<4xi32>, vector<4xi32>
        %b1 = vector.shuffle %b, %b [2, 3] : vector<4xi32>, vector<4xi32>
        %half = mxq.mma <instruction = mma_sync> %a0, %b0, %acc
            : vector<4xi32>, vector<2xi32>, vector<4xf32>
        %sum = mxq.mma <instruction = mma_sync> %a1, %b1, %half
            : vector<4xi32>, vector<2xi32>, vector<4xf32>
        scf.yield %sum : vector<4xf32>
      }

      %m0 = arith.muli %slice, %c2 : index
      %m1 = arith.addi %m0, %c1 : index
      %d:4 = vector.to_elements %result : vector<4xf32>
      memref.store %d#0, %y[%m0, %row] : !y
      memref.store %d#1, %y[%m1, %row] : !y
      memref.store %d#2, %y[%m0, %row8] : !y
      memref.store %d#3, %y[%m1, %row8] : !y
      gpu.return
    }
  }

  func.func @main(%codes: !codes, %scales: !scales, %x: !x, %y: !y) {
    %c1 = arith.constant 1 : index
    %c32 = arith.constant 32 : index
    gpu.launch_func @kernels::@matmul blocks in (%c1, %c1, %c1) threads in (%c32, %c1, %c1)
        args(%codes : !codes, %scales : !scales, %x : !x, %y : !y)
    return
  }
}
