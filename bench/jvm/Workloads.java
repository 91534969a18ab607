// SPDX-License-Identifier: MIT
import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.foreign.ValueLayout;
import java.lang.invoke.MethodHandle;
import java.lang.management.ManagementFactory;
import java.lang.management.MemoryType;
import java.util.Arrays;
import java.util.Locale;
import java.util.concurrent.Executor;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.atomic.LongAdder;
import java.util.concurrent.locks.LockSupport;

/** The workloads of c/timers.c, for JVM peers. C is the peer's callback type, H its handle. */
abstract class Workloads<C, H> {
    abstract C callback(Runnable body);
    abstract H arm(C callback, long delayNs);
    abstract void cancel(H handle);
    /** Where submit sends its tasks; null if the peer has no such thing. */
    abstract Executor executor();

    static final long US = 1000, MS = 1000 * US, SEC = 1000 * MS, FAR = 30 * SEC, NEAR = 100 * MS;
    static final String USAGE =
        "usage: churn N T | rearm N | fire | one-delay | submit | late | mem";
    static final int TIMED_OPERATIONS = 50_000; // a thread
    static final int WORKERS = Integer.parseInt(System.getenv().getOrDefault("BENCH_WORKERS", "2"));
    // C's clock(), in microseconds. Java's own reading of the CPU time has steps of 10 ms.
    @SuppressWarnings("restricted")
    static final MethodHandle CLOCK = Linker.nativeLinker().downcallHandle(
        Linker.nativeLinker().defaultLookup().findOrThrow("clock"),
        FunctionDescriptor.of(ValueLayout.JAVA_LONG));

    final LongAdder fires = new LongAdder();
    final Runnable fired = fires::increment;
    long expected;
    volatile boolean stopping;

    static final class Rng {
        long seed;
        Rng(long seed) {
            this.seed = seed;
        }
        int below(long n) {
            seed = seed * 6364136223846793005L + 1442695040888963407L;
            return (int) ((seed >>> 32) * n >>> 32);
        }
    }

    static long cpuNs() {
        try {
            return (long) CLOCK.invokeExact() * US;
        } catch (Throwable problem) {
            throw new IllegalStateException(problem);
        }
    }

    static void report(String name, double value) {
        System.out.printf(Locale.ROOT, "%s %.1f%n", name, value);
    }

    static void require(boolean ok, String problem) {
        if (!ok)
            throw new IllegalStateException(problem);
    }

    static void sleep(long ns) {
        for (long end = System.nanoTime() + ns; ns > 0; ns = end - System.nanoTime())
            LockSupport.parkNanos(ns);
    }

    /** As the collector left it: the usage now would count any thread's new allocation buffer. */
    static long liveHeap() {
        System.gc();
        return ManagementFactory.getMemoryPoolMXBeans()
            .stream()
            .filter(pool -> pool.getType() == MemoryType.HEAP)
            .mapToLong(pool -> pool.getCollectionUsage().getUsed())
            .sum();
    }

    void awaitMore(long n) {
        long limit = System.nanoTime() + 20 * SEC;
        for (expected += n; fires.sum() < expected; sleep(MS))
            require(System.nanoTime() < limit, "callbacks are missing");
    }

    /** No JVM peer can move a deadline, so rearm is also a cancel and an arm. */
    void once(H[] mine, C callback, Rng rng, boolean rearm) {
        int t = rng.below(mine.length);
        cancel(mine[t]);
        mine[t] = arm(callback, FAR + (rearm ? 0 : rng.below(SEC)));
    }

    void batch(H[] mine, C callback, Rng rng, boolean rearm) {
        for (int i = 0; i < 256; i++) once(mine, callback, rng, rearm);
    }

    long timed(H[] mine, C callback, Rng rng, boolean rearm) {
        long began = System.nanoTime();
        once(mine, callback, rng, rearm);
        return System.nanoTime() - began;
    }

    @SuppressWarnings("unchecked")
    void churn(int n, int threads, boolean rearm) throws Exception {
        require(threads > 0 && n >= threads, "there are fewer timers than threads");
        AtomicLong ops = new AtomicLong(), filled = new AtomicLong();
        C callback = callback(fired);
        long[] durations = new long[threads * TIMED_OPERATIONS];
        Thread[] thread = new Thread[threads];
        for (int id = 0; id < threads; id++) {
            long seed = id + 1;
            int first = id * TIMED_OPERATIONS;
            thread[id] = new Thread(() -> {
                Rng rng = new Rng(seed);
                H[] mine = (H[]) new Object[n / threads];
                Arrays.setAll(mine, i -> arm(callback, FAR + (rearm ? 0 : rng.below(SEC))));
                // For the JIT alone.
                for (int i = 0; i < TIMED_OPERATIONS; i++) timed(mine, callback, rng, rearm);
                filled.incrementAndGet();
                for (; !stopping; ops.addAndGet(256)) batch(mine, callback, rng, rearm);
                for (int i = 0; i < TIMED_OPERATIONS; i++)
                    durations[first + i] = timed(mine, callback, rng, rearm);
            });
            thread[id].start();
        }
        while (filled.get() < threads) sleep(MS);
        sleep(400 * MS); // longer than in C, for the JIT
        long done = ops.get(), wall = System.nanoTime(), cpu = cpuNs();
        sleep(300 * MS);
        done = ops.get() - done;
        wall = System.nanoTime() - wall;
        cpu = cpuNs() - cpu;
        stopping = true;
        for (Thread t : thread) t.join();
        report("wall_ns", (double) wall / done);
        report("cpu_ns", (double) cpu / done);
        Arrays.sort(durations);
        report("p999_ns", durations[(int) (durations.length * 999L / 1000)]);
    }

    void expire(boolean sameDelay) {
        final int n = 500_000;
        Rng rng = new Rng(1);
        C callback = callback(fired);
        for (int pass = 0; pass < 2; pass++) {
            long cpu = cpuNs();
            for (int i = 0; i < n; i++) arm(callback, sameDelay ? NEAR : rng.below(NEAR));
            awaitMore(n);
            if (pass > 0)
                report("cpu_ns", (double) (cpuNs() - cpu) / n);
        }
    }

    void submit() {
        final int n = 1_000_000;
        Executor executor = executor();
        for (int pass = 0; executor != null && pass < 2; pass++) {
            long wall = System.nanoTime();
            for (int i = 0; i < n; i++) executor.execute(fired);
            awaitMore(n);
            if (pass > 0)
                report("wall_ns", (double) (System.nanoTime() - wall) / n);
        }
    }

    void armTimed(long[] lateness, int i, long delay) {
        C callback = callback(() -> {
            lateness[i] += System.nanoTime();
            fires.increment();
        });
        lateness[i] = -(System.nanoTime() + delay);
        arm(callback, delay);
    }

    long[] bursts(int count, int size) {
        long[] lateness = new long[count * size];
        Rng rng = new Rng(1);
        long start = System.nanoTime();
        for (int b = 1, i = 0; b <= count; b++) {
            for (; i < b * size; i++) armTimed(lateness, i, MS + rng.below(99000) * US);
            sleep(start + b * 50 * MS - System.nanoTime());
        }
        sleep(50 * MS);
        awaitMore(lateness.length);
        return lateness;
    }

    void late() {
        bursts(10, 10_000); // longer than in C, for the JIT
        long wall = System.nanoTime(), cpu = cpuNs();
        long[] samples = bursts(20, 100);
        wall = System.nanoTime() - wall;
        cpu = cpuNs() - cpu;
        Arrays.sort(samples);
        report("p50_us", samples[samples.length / 2] / 1e3);
        report("p99_us", samples[samples.length * 99 / 100] / 1e3);
        report("early", Arrays.stream(samples).filter(x -> x < 0).count());
        report("cpu_pct", 100.0 * cpu / wall);
    }

    void mem() {
        Rng rng = new Rng(1);
        C callback = callback(fired);
        long before = liveHeap();
        Object[] handles = new Object[2_000_000];
        Arrays.setAll(handles, i -> arm(callback, FAR + rng.below(SEC)));
        sleep(300 * MS);
        report("bytes", (double) (liveHeap() - before) / handles.length);
        java.lang.ref.Reference.reachabilityFence(handles);
    }

    void run(String[] args) throws Exception {
        Thread.setDefaultUncaughtExceptionHandler((thread, e) -> {
            e.printStackTrace();
            Runtime.getRuntime().halt(1);
        });
        switch (args.length > 0 ? args[0] : "") {
            case "churn" -> churn(Integer.parseInt(args[1]), Integer.parseInt(args[2]), false);
            case "rearm" -> churn(Integer.parseInt(args[1]), 1, true);
            case "fire" -> expire(false);
            case "one-delay" -> expire(true);
            case "submit" -> submit();
            case "late" -> late();
            case "mem" -> mem();
            default -> require(false, USAGE);
        }
        sleep(20 * MS);
        require(fires.sum() == expected, "too many callbacks ran");
        System.exit(0);
    }
}
