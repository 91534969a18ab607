// SPDX-License-Identifier: MIT
//! `submit` of c/timers.c, and `tree` and `chain` of c/tasks.c, on Rayon's scopes.
mod forks;

use rayon::{Scope, ThreadPoolBuilder};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::Mutex;
use std::time::Instant;

const TREE_LEVELS: u64 = 22;
const CHAIN_LINKS: u64 = 2_000_000;
const SUBMITS: u64 = 1_000_000;

#[repr(align(128))]
struct Counter(AtomicU64);
static COUNTERS: Mutex<Vec<&Counter>> = Mutex::new(Vec::new()); // one for each thread
thread_local!(static MINE: &'static AtomicU64 = new_counter());

fn new_counter() -> &'static AtomicU64 {
    let counter = Box::leak(Box::new(Counter(AtomicU64::new(0))));
    COUNTERS.lock().unwrap().push(counter);
    &counter.0
}

fn fired() {
    MINE.with(|count| count.store(count.load(Relaxed) + 1, Relaxed));
}

fn spawned<const CHILDREN: u32>(scope: &Scope, levels: u64) {
    if levels > 1 {
        (0..CHILDREN).for_each(|_| scope.spawn(move |s| spawned::<CHILDREN>(s, levels - 1)));
    }
    fired();
}

/// `pass` returns when its tasks have run. The first warms up.
fn measure(tasks: u64, pass: impl Fn()) {
    pass();
    let start = Instant::now();
    pass();
    let wall = start.elapsed().as_nanos() as f64;
    let counters = COUNTERS.lock().unwrap();
    let runs: u64 = counters.iter().map(|c| c.0.load(Relaxed)).sum();
    assert!(runs == 2 * tasks, "the wrong number of tasks ran");
    println!("wall_ns {:.1}", wall / tasks as f64);
}

fn main() {
    let workers = std::env::var("BENCH_WORKERS").map_or(2, |text| text.parse().unwrap());
    let pool = ThreadPoolBuilder::new().num_threads(workers).build();
    let pool = pool.unwrap();
    let args: Vec<String> = std::env::args().skip(1).collect();
    match args.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["submit"] => measure(SUBMITS, || {
            pool.in_place_scope(|s| (0..SUBMITS).for_each(|_| s.spawn(|_| fired())))
        }),
        ["tree"] => measure((1 << TREE_LEVELS) - 1, || {
            pool.scope(|s| spawned::<2>(s, TREE_LEVELS))
        }),
        ["chain"] => measure(CHAIN_LINKS, || pool.scope(|s| spawned::<1>(s, CHAIN_LINKS))),
        [name, count] if pool.install(|| forks::run(name, count.parse().unwrap())) => {}
        _ => panic!("usage: submit | tree | chain, or a workload of c/forks.c and its size"),
    }
}
