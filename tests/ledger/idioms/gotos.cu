#include <climits>

__global__ void checked_kernel(float* x, int cols) { x[blockIdx.x * cols] = 0; }  // safe
int checked(float* x, int rows, int cols) {
  int status = 0;
  if ((long long)rows * cols > INT_MAX) {
    status = 1;
    goto done;
  }
  checked_kernel<<<rows, 1>>>(x, cols);
done:
  return status;
}

__global__ void skipped_kernel(float* x, int cols) { x[blockIdx.x * cols] = 0; }  // reported
void skipped(float* x, int rows, int cols, bool trusted) {
  if (trusted) goto launch;
  if ((long long)rows * cols > INT_MAX) return;
launch:
  skipped_kernel<<<rows, 1>>>(x, cols);
}
