// SPDX-License-Identifier: MIT
//! Rayon's side of c/forks.h. The workloads themselves are c/forks.c, which is linked in.
use rayon::prelude::*;
use std::ffi::{c_char, c_int, CString};

/// A half's argument is a pointer, which travels as a number so that it can be sent.
type Half = extern "C" fn(usize) -> c_int;

#[repr(C)]
struct Forker {
    enter: extern "C" fn(extern "C" fn(), bool),
    fib: extern "C" fn(c_int) -> i64,
    flat: extern "C" fn(c_int) -> i64,
    fork_join: extern "C" fn(Half, usize, usize),
    parallel_for: extern "C" fn(usize, bool),
}

extern "C" {
    fn run_item(index: usize);
    fn run_forks(forker: *const Forker, name: *const c_char, count: c_int) -> bool;
}

/// `run` is called on one of the pool's threads already.
extern "C" fn enter(work: extern "C" fn(), _forks: bool) {
    work()
}

extern "C" fn fib(n: c_int) -> i64 {
    if n < 2 {
        return n.into();
    }
    let (first, second) = rayon::join(|| fib(n - 1), || fib(n - 2));
    first + second
}

extern "C" fn flat(forks: c_int) -> i64 {
    #[repr(align(128))]
    struct Count(i64);
    let (first, second) = (&mut Count(0), &mut Count(0));
    for _ in 0..forks {
        rayon::join(|| first.0 += 1, || second.0 += 1);
    }
    first.0 + second.0
}

extern "C" fn fork_join(half: Half, first: usize, second: usize) {
    rayon::join(|| half(first), || half(second));
}

extern "C" fn parallel_for(count: usize, _even: bool) {
    (0..count)
        .into_par_iter()
        .for_each(|index| unsafe { run_item(index) })
}

/// Returns false if there is no such workload.
pub fn run(name: &str, count: c_int) -> bool {
    static FORKER: Forker = Forker {
        enter,
        fib,
        flat,
        fork_join,
        parallel_for,
    };
    let name = CString::new(name).unwrap();
    count > 0 && unsafe { run_forks(&FORKER, name.as_ptr(), count) }
}
