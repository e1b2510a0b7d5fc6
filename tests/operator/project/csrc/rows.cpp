// An extension whose "kernels" run on the CPU and hold offsets in 16 bits, so that they wrap on small tensors.
// It uses only Python's own API, since torch's headers take a minute to compile. Like many, it checks few shapes.
#include <Python.h>

#include <cstdint>

struct Tensor {
  explicit Tensor(PyObject* object) : object(object) {}
  long ask(const char* method, const char* format, int dim = 0) const {
    PyObject* answer = PyObject_CallMethod(object, method, format, dim);
    long value = answer ? PyLong_AsLong(answer) : 0;
    Py_XDECREF(answer);
    return value;
  }
  long size(int dim) const { return ask("size", "i", dim); }
  long stride(int dim) const { return ask("stride", "i", dim); }
  float* data() const { return reinterpret_cast<float*>(ask("data_ptr", nullptr)); }
  PyObject* object;
};

// The profiler sees this as it would see a launch.
static void launch(const char* kernel) {
  PyObject* module = PyImport_ImportModule("rowkit.profiled");
  Py_XDECREF(PyObject_CallMethod(module, "launch", "s", kernel));
  Py_XDECREF(module);
}

template <typename index_t>
static void scale_kernel(Tensor x, Tensor weight, Tensor out) {
  float *from = x.data(), *factor = weight.data(), *to = out.data();
  const long rows = x.size(0), cols = x.size(1);
  for (long row = 0; row < rows; row++)
    for (long col = 0; col < cols; col++) to[index_t(row * cols + col)] = from[row * cols + col] * factor[col];
}

static PyObject* scale_cpu(PyObject*, PyObject* args) {
  PyObject *x, *weight, *out;
  if (!PyArg_ParseTuple(args, "OOO", &x, &weight, &out)) return nullptr;
  if (Tensor(x).stride(1) != 1) return PyErr_Format(PyExc_RuntimeError, "rows must be contiguous");
  launch("scale_kernel");
  scale_kernel<uint16_t>(Tensor(x), Tensor(weight), Tensor(out));
  Py_RETURN_NONE;
}

static PyObject* wide_scale_cpu(PyObject*, PyObject* args) {
  PyObject *x, *weight, *out;
  if (!PyArg_ParseTuple(args, "OOO", &x, &weight, &out)) return nullptr;
  launch("wide_scale_kernel");
  scale_kernel<int64_t>(Tensor(x), Tensor(weight), Tensor(out));
  Py_RETURN_NONE;
}

// Takes only columns that are contiguous, and adds up the weight's gradient over the rows.
static PyObject* scale_backward_cpu(PyObject*, PyObject* args) {
  PyObject *grad, *weight, *dx, *dweight;
  if (!PyArg_ParseTuple(args, "OOOO", &grad, &weight, &dx, &dweight)) return nullptr;
  if (Tensor(grad).stride(0) != 1) return PyErr_Format(PyExc_RuntimeError, "columns must be contiguous");
  launch("scale_backward_kernel");
  float *from = Tensor(grad).data(), *factor = Tensor(weight).data(), *to = Tensor(dx).data();
  float* sums = Tensor(dweight).data();
  const long rows = Tensor(grad).size(0), cols = Tensor(grad).size(1);
  for (long col = 0; col < cols; col++) {
    sums[col] = 0;
    for (long row = 0; row < rows; row++) {
      sums[col] += from[col * rows + row];
      to[row * cols + col] = from[uint16_t(col * rows + row)] * factor[col];
    }
  }
  Py_RETURN_NONE;
}

static PyMethodDef methods[] = {
    {"scale", scale_cpu, METH_VARARGS},
    {"wide_scale", wide_scale_cpu, METH_VARARGS},
    {"scale_backward", scale_backward_cpu, METH_VARARGS},
    {},
};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "rows_cpu", nullptr, -1, methods};

PyMODINIT_FUNC PyInit_rows_cpu() { return PyModule_Create(&module); }

#ifdef AS_PYBIND11_WOULD_BIND_THEM
void bind(pybind11::module& m) {
  m.def("scale", &scale_cpu, "Scale each column").def("wide_scale", &wide_scale_cpu);
  m.def("scale_backward", &scale_backward_cpu);
}
#endif
