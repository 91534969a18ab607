// SPDX-License-Identifier: MIT
//! c/resume.c on Tokio. A loop is a single-threaded runtime, and a resume is a call of the
//! partner's bare `Waker`, which is less work than a `Notify` or a channel.
use super::{cpu_ns, idle, now_ns, report, Counter, MS};
use std::future::poll_fn;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::*};
use std::sync::OnceLock;
use std::task::{Context, Poll, Waker};
use std::thread;
use tokio::runtime::Builder;
use tokio::task::yield_now;

struct Game {
    passes: Vec<Counter>,         // of each pair; the player that has the ball adds
    wakers: Vec<OnceLock<Waker>>, // each player sets its own in its first run
    over: AtomicBool,
}

impl Game {
    fn resume(&self, player: usize) {
        self.wakers[player].get().unwrap().wake_by_ref()
    }

    fn play(&self, player: usize, context: &Context) -> Poll<()> {
        if self.wakers[player].get().is_none() {
            self.wakers[player].set(context.waker().clone()).unwrap();
            return Poll::Pending;
        }
        let passes = &self.passes[player / 2].0;
        let count = passes.load(Acquire);
        if count as usize % 2 != player % 2 {
            return Poll::Pending;
        }
        let over = self.over.load(Relaxed);
        passes.store(count + 1, Release);
        self.resume(player ^ 1);
        if over {
            Poll::Ready(())
        } else {
            Poll::Pending
        }
    }

    fn passes(&self) -> i64 {
        self.passes.iter().map(|each| each.0.load(Acquire)).sum()
    }
}

/// Returns what runs the loop until its players have ended. Each has had its first run.
fn start_loop(game: &'static Game, players: Vec<usize>) -> impl FnOnce() {
    let runtime = Builder::new_current_thread().build().unwrap();
    let spawn = |&player| runtime.spawn(poll_fn(move |context| game.play(player, context)));
    let tasks: Vec<_> = players.iter().map(spawn).collect();
    while players.iter().any(|&i| game.wakers[i].get().is_none()) {
        runtime.block_on(yield_now());
    }
    move || {
        for task in tasks {
            runtime.block_on(task).unwrap();
        }
    }
}

pub fn resume(pairs: usize, loops: usize) {
    let game = &*Box::leak(Box::new(Game {
        passes: (0..pairs).map(|_| Counter(AtomicI64::new(0))).collect(),
        wakers: (0..2 * pairs).map(|_| OnceLock::new()).collect(),
        over: AtomicBool::new(false),
    }));
    let start = |first| start_loop(game, (first..2 * pairs).step_by(loops).collect());
    let loops: Vec<_> = (0..loops).map(start).collect();
    (0..pairs).for_each(|pair| game.resume(2 * pair));
    let threads: Vec<_> = loops.into_iter().map(thread::spawn).collect();
    idle(50 * MS);
    let (before, wall, cpu) = (game.passes(), now_ns(), cpu_ns());
    idle(200 * MS);
    let (done, wall, cpu) = (game.passes() - before, now_ns() - wall, cpu_ns() - cpu);
    game.over.store(true, Relaxed);
    assert!(done > 0, "no player was resumed");
    threads.into_iter().for_each(|each| each.join().unwrap());
    report("wall_ns", wall as f64 / done as f64);
    report("cpu_ns", cpu as f64 / done as f64);
}
