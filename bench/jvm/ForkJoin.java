// SPDX-License-Identifier: MIT
import java.util.concurrent.Executor;
import java.util.concurrent.ForkJoinPool;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;

/** ForkJoinPool.schedule (new in JDK 25): FIFO workers, plus the pool's delay thread. */
final class ForkJoin extends Workloads<Runnable, Future<?>> {
    final ForkJoinPool pool =
        new ForkJoinPool(WORKERS, ForkJoinPool.defaultForkJoinWorkerThreadFactory, null, true);

    Runnable callback(Runnable body) {
        return body;
    }
    Future<?> arm(Runnable r, long ns) {
        return pool.schedule(r, ns, TimeUnit.NANOSECONDS);
    }
    void cancel(Future<?> f) {
        f.cancel(false);
    }
    Executor executor() {
        return pool;
    }

    public static void main(String[] args) throws Exception {
        new ForkJoin().run(args);
    }
}
