// SPDX-License-Identifier: MIT
import java.util.concurrent.Callable;
import java.util.concurrent.Executor;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.ScheduledThreadPoolExecutor;
import java.util.concurrent.TimeUnit;

/** ScheduledThreadPoolExecutor; a plain ThreadPoolExecutor for submit. */
final class Stpe extends Workloads<Callable<?>, Future<?>> {
    final ScheduledThreadPoolExecutor pool = new ScheduledThreadPoolExecutor(WORKERS);

    Stpe() {
        pool.setRemoveOnCancelPolicy(true);
        pool.prestartAllCoreThreads();
    }

    // Scheduling a Callable saves the adapter object that each Runnable would get.
    Callable<?> callback(Runnable body) {
        return Executors.callable(body);
    }
    Future<?> arm(Callable<?> c, long ns) {
        return pool.schedule(c, ns, TimeUnit.NANOSECONDS);
    }
    void cancel(Future<?> f) {
        f.cancel(false);
    }
    Executor executor() {
        return Executors.newFixedThreadPool(WORKERS);
    }

    public static void main(String[] args) throws Exception {
        new Stpe().run(args);
    }
}
