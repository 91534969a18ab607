// SPDX-License-Identifier: MIT
//! The workloads of c/timers.c on Tokio. A timer is a bare `Sleep` whose waker
//! is the callback, so no task is spawned for it; submit is `spawn`.
mod resume;

use std::cell::Cell;
use std::future::Future;
use std::mem::ManuallyDrop;
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::*};
use std::sync::Mutex;
use std::task::{Context, RawWaker, RawWakerVTable, Waker};
use std::thread;
use std::time::Duration;
use tokio::runtime::{Builder, Handle};
use tokio::time::{sleep, Instant, Sleep};

const US: i64 = 1000;
const MS: i64 = 1000 * US;
const SEC: i64 = 1000 * MS;
const FAR: i64 = 30 * SEC;
const NEAR: i64 = 100 * MS;
const TIMED_OPERATIONS: usize = 50_000; // a thread

#[repr(align(128))]
struct Counter(AtomicI64);
static FIRES: Mutex<Vec<&Counter>> = Mutex::new(Vec::new()); // one for each thread
static EXPECTED: AtomicI64 = AtomicI64::new(0);
thread_local!(static MINE: &'static AtomicI64 = new_counter());

fn new_counter() -> &'static AtomicI64 {
    let counter = Box::leak(Box::new(Counter(AtomicI64::new(0))));
    FIRES.lock().unwrap().push(counter);
    &counter.0
}

fn fires() -> i64 {
    FIRES
        .lock()
        .unwrap()
        .iter()
        .map(|c| c.0.load(Acquire))
        .sum()
}

/// `lateness` is null, or a `&'static AtomicI64` that holds minus the deadline.
fn fired(lateness: *const ()) {
    if let Some(l) = unsafe { lateness.cast::<AtomicI64>().as_ref() } {
        l.fetch_add(now_ns(), Relaxed);
    }
    MINE.with(|c| c.store(c.load(Relaxed) + 1, Release));
}

thread_local!(static DROPPED_UNWOKEN: Cell<bool> = const { Cell::new(false) });
static CALLBACK: RawWakerVTable = RawWakerVTable::new(
    |p| RawWaker::new(p, &CALLBACK),
    fired,
    fired,
    |_| DROPPED_UNWOKEN.with(|d| d.set(true)),
);

type Timer<'a> = Pin<&'a mut Option<Sleep>>;

/// Pinned in place: the slice is never freed, and is reached only through `at`.
struct Timers(&'static mut [Option<Sleep>]);
impl Timers {
    fn new(n: i64) -> Self {
        Timers((0..n).map(|_| None).collect::<Vec<_>>().leak())
    }
    fn at(&mut self, i: i64) -> Timer<'_> {
        unsafe { Pin::new_unchecked(&mut self.0[i as usize]) }
    }
}

fn arm(mut t: Timer, delay: i64, lateness: Option<&'static AtomicI64>) {
    let data = lateness
        .map_or(std::ptr::null(), |l| l as *const AtomicI64)
        .cast();
    let waker = ManuallyDrop::new(unsafe { Waker::from_raw(RawWaker::new(data, &CALLBACK)) });
    t.set(Some(sleep(ns(delay))));
    if t.as_mut()
        .as_pin_mut()
        .unwrap()
        .poll(&mut Context::from_waker(&waker))
        .is_ready()
    {
        // Already due. Run the callback here, unless a worker got to the waker first.
        DROPPED_UNWOKEN.with(|d| d.set(false));
        t.set(None);
        if DROPPED_UNWOKEN.with(Cell::get) {
            fired(data);
        }
    }
}

fn ns(n: i64) -> Duration {
    Duration::from_nanos(n.max(0) as u64)
}
fn idle(n: i64) {
    thread::sleep(ns(n))
}
fn report(name: &str, value: f64) {
    println!("{name} {value:.1}")
}

fn clock_ns(id: libc::clockid_t) -> i64 {
    let mut ts = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    unsafe { libc::clock_gettime(id, &mut ts) };
    ts.tv_sec * SEC + ts.tv_nsec
}
fn now_ns() -> i64 {
    clock_ns(libc::CLOCK_MONOTONIC)
}
fn cpu_ns() -> i64 {
    clock_ns(libc::CLOCK_PROCESS_CPUTIME_ID)
}

fn rss_bytes() -> f64 {
    let statm = std::fs::read_to_string("/proc/self/statm").unwrap();
    let pages: f64 = statm.split(' ').nth(1).unwrap().parse().unwrap();
    pages * unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as f64
}

fn below(seed: &mut u64, n: i64) -> i64 {
    *seed = seed
        .wrapping_mul(6364136223846793005)
        .wrapping_add(1442695040888963407);
    (((*seed >> 32) * n as u64) >> 32) as i64
}

fn await_more(n: i64) {
    let (goal, limit) = (EXPECTED.fetch_add(n, Relaxed) + n, now_ns() + 20 * SEC);
    while fires() < goal {
        assert!(now_ns() < limit, "callbacks are missing");
        idle(MS);
    }
}

fn churn(n: i64, threads: i64, rearm: bool) {
    assert!(
        threads > 0 && n >= threads,
        "there are fewer timers than threads"
    );
    let (ops, filled, stopping) = (
        &AtomicI64::new(0),
        &AtomicI64::new(0),
        &AtomicBool::new(false),
    );
    let (runtime, n) = (&Handle::current(), n / threads);
    let durations = &Mutex::new(Vec::new());
    thread::scope(|scope| {
        for id in 0..threads {
            scope.spawn(move || {
                let _context = runtime.enter();
                let (mut mine, seed) = (Timers::new(n), &mut (id as u64 + 1));
                for i in 0..n {
                    arm(
                        mine.at(i),
                        FAR + if rearm { 0 } else { below(seed, SEC) },
                        None,
                    );
                }
                filled.fetch_add(1, Relaxed);
                let mut once = || {
                    let mut t = mine.at(below(seed, n));
                    if rearm {
                        t.as_pin_mut().unwrap().reset(Instant::now() + ns(FAR));
                    } else {
                        t.set(None);
                        arm(t, FAR + below(seed, SEC), None);
                    }
                };
                while !stopping.load(Relaxed) {
                    (0..256).for_each(|_| once());
                    ops.fetch_add(256, Relaxed);
                }
                let timed = (0..TIMED_OPERATIONS).map(|_| {
                    let began = now_ns();
                    once();
                    now_ns() - began
                });
                let timed: Vec<i64> = timed.collect();
                durations.lock().unwrap().extend(timed);
            });
        }
        while filled.load(Relaxed) < threads {
            idle(MS);
        }
        idle(100 * MS);
        let (before, wall, cpu) = (ops.load(Relaxed), now_ns(), cpu_ns());
        idle(300 * MS);
        let (done, wall, cpu) = (ops.load(Relaxed) - before, now_ns() - wall, cpu_ns() - cpu);
        stopping.store(true, Relaxed);
        report("wall_ns", wall as f64 / done as f64);
        report("cpu_ns", cpu as f64 / done as f64);
    });
    let mut durations = durations.lock().unwrap();
    durations.sort();
    report("p999_ns", durations[durations.len() * 999 / 1000] as f64);
    report("rss_mb", rss_bytes() / 1048576.0);
}

fn expire(mut delay: impl FnMut() -> i64) {
    const N: i64 = 500_000;
    for pass in 0..2 {
        let mut timers = Timers::new(N);
        let cpu = cpu_ns();
        (0..N).for_each(|i| arm(timers.at(i), delay(), None));
        await_more(N);
        if pass > 0 {
            report("cpu_ns", (cpu_ns() - cpu) as f64 / N as f64);
        }
    }
}

fn submit() {
    const N: i64 = 1_000_000;
    let runtime = Handle::current();
    for pass in 0..2 {
        let wall = now_ns();
        (0..N).for_each(|_| drop(runtime.spawn(async { fired(std::ptr::null()) })));
        await_more(N);
        if pass > 0 {
            report("wall_ns", (now_ns() - wall) as f64 / N as f64);
        }
    }
}

fn bursts(count: i64, size: i64) -> Vec<i64> {
    let lateness = &*(0..count * size)
        .map(|_| AtomicI64::new(0))
        .collect::<Vec<_>>()
        .leak();
    let (mut timers, seed, start) = (Timers::new(count * size), &mut 1, now_ns());
    for b in 0..count {
        for i in b * size..(b + 1) * size {
            let delay = MS + below(seed, 99000) * US;
            lateness[i as usize].store(-(now_ns() + delay), Relaxed);
            arm(timers.at(i), delay, Some(&lateness[i as usize]));
        }
        idle(start + (b + 1) * 50 * MS - now_ns());
    }
    idle(50 * MS);
    await_more(count * size);
    lateness.iter().map(|l| l.load(Relaxed)).collect()
}

fn late() {
    bursts(6, 10_000);
    let (wall, cpu) = (now_ns(), cpu_ns());
    let mut samples = bursts(20, 100);
    let (wall, cpu) = (now_ns() - wall, cpu_ns() - cpu);
    samples.sort();
    report("p50_us", samples[samples.len() / 2] as f64 / 1e3);
    report("p99_us", samples[samples.len() * 99 / 100] as f64 / 1e3);
    report("early", samples.partition_point(|&x| x < 0) as f64);
    report("cpu_pct", 100.0 * cpu as f64 / wall as f64);
}

fn mem() {
    const N: i64 = 2_000_000;
    let (before, seed) = (rss_bytes(), &mut 1);
    let mut timers = Timers::new(N);
    (0..N).for_each(|i| arm(timers.at(i), FAR + below(seed, SEC), None));
    idle(300 * MS);
    report("bytes", (rss_bytes() - before) / N as f64);
}

fn main() {
    let workers = std::env::var("BENCH_WORKERS").map_or(2, |text| text.parse().unwrap());
    let runtime = Builder::new_multi_thread()
        .worker_threads(workers)
        .enable_time()
        .build()
        .unwrap();
    let _context = runtime.enter();
    let args: Vec<String> = std::env::args().skip(1).collect();
    match args.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["churn", n, t] => churn(n.parse().unwrap(), t.parse().unwrap(), false),
        ["rearm", n] => churn(n.parse().unwrap(), 1, true),
        ["fire"] => {
            let seed = &mut 1;
            expire(|| below(seed, NEAR))
        }
        ["one-delay"] => expire(|| NEAR),
        ["resume", pairs, loops] => resume::resume(pairs.parse().unwrap(), loops.parse().unwrap()),
        ["submit"] => submit(),
        ["late"] => late(),
        ["mem"] => mem(),
        _ => panic!(
            "usage: churn N T | rearm N | fire | one-delay | submit | late | mem | resume P L"
        ),
    }
    idle(20 * MS);
    assert!(fires() == EXPECTED.load(Relaxed), "too many callbacks ran");
    std::process::exit(0); // dropping the runtime would wake every pending timer
}
