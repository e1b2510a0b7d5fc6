// Each kernel would be reported, or missed, without kscan.toml or the comment beside it.
__global__ void bounded_kernel(float* out, int heads) { out[blockIdx.x * heads] = 0; }
void bounded(float* out, int tokens, int heads) { bounded_kernel<<<tokens, 1>>>(out, heads); }

__global__ void guarded_kernel(float* out, int cols) { out[blockIdx.x * cols] = 0; }
void guarded(float* out, int rows, int cols) {
  insist(rows <= 1024 && cols <= 1024);
  guarded_kernel<<<rows, 1>>>(out, cols);
}

__global__ void typed_kernel(float* out, position cols) {
  position row = blockIdx.x;
  out[row * cols] = 0;
}
void typed(float* out, int rows, int cols) { typed_kernel<<<rows, 1>>>(out, cols); }

__global__ void excused_kernel(float* out, int cols) {
  out[blockIdx.x * cols] = 0;  // kscan: ignore[index-overflow] the caller allows 1,024 rows
}
void excused(float* out, int rows, int cols) { excused_kernel<<<rows, 1>>>(out, cols); }
