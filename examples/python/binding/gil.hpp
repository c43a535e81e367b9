#pragma once

// Gives up and takes the GIL in a way that is safe in a daemon thread.
//
// Before 3.14, a Python that is exiting ends any other thread that asks for the GIL, with
// pthread_exit(). That unwinds the thread's stack, which aborts the process at the first noexcept
// function. So wherever the binding may wait for the GIL, such a thread sleeps instead.

#include <nanobind/nanobind.h>
#include <unistd.h>

#include <utility>

namespace binding {

/// `call` makes one call of Python's C API, which throws nothing but that unwinding.
template <class Call>
auto unless_exiting(Call call) {
  try {
    return call();
  } catch (...) {
    while (true) ::pause();
  }
}

/// Calls Python code, which may give up the GIL at any point.
inline nanobind::object call_python(nanobind::handle function, const nanobind::tuple& arguments,
                                    nanobind::handle keywords = {}) {
  nanobind::object result = nanobind::steal(unless_exiting(
      [&] { return PyObject_Call(function.ptr(), arguments.ptr(), keywords.ptr()); }));
  if (!result.is_valid()) throw nanobind::python_error();
  return result;
}

/// Releases the GIL for as long as it lives.
class WithoutGil {
 public:
  WithoutGil() : outer_(release()) {}
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;
  ~WithoutGil() { take(outer_); }

  /// Whether this thread has released it. The library's own threads never had it.
  static bool is_in_force() { return state() != nullptr; }

 private:
  friend class WithGil;

  /// PyGILState_Ensure() would look this up, and crash once the interpreter has gone.
  static PyThreadState*& state() {
    thread_local PyThreadState* saved = nullptr;
    return saved;
  }
  static PyThreadState* release() { return std::exchange(state(), PyEval_SaveThread()); }
  static void take(PyThreadState* outer) {
    unless_exiting([outer] { PyEval_RestoreThread(std::exchange(state(), outer)); });
  }

  PyThreadState* outer_;  // Not null if freeing an array has run Python code that calls us again.
};

/// Takes the GIL back for a while, on a thread that has a WithoutGil.
class WithGil {
 public:
  WithGil() { WithoutGil::take(nullptr); }
  WithGil(const WithGil&) = delete;
  WithGil& operator=(const WithGil&) = delete;
  ~WithGil() { WithoutGil::release(); }
};

}  // namespace binding
