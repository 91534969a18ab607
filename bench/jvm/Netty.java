// SPDX-License-Identifier: MIT
import io.netty.util.HashedWheelTimer;
import io.netty.util.Timeout;
import io.netty.util.TimerTask;
import java.util.concurrent.Executor;
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;

/** HashedWheelTimer with a 1 ms tick. One turn (32.8 s) covers every delay used here. */
final class Netty extends Workloads<TimerTask, Timeout> {
    final HashedWheelTimer wheel = new HashedWheelTimer(
        Executors.defaultThreadFactory(), 1, TimeUnit.MILLISECONDS, 32768, false);

    Netty() {
        wheel.start();
    }

    TimerTask callback(Runnable body) {
        return timeout -> body.run();
    }
    Timeout arm(TimerTask t, long ns) {
        return wheel.newTimeout(t, ns, TimeUnit.NANOSECONDS);
    }
    void cancel(Timeout t) {
        t.cancel();
    }
    Executor executor() {
        return null;
    }

    public static void main(String[] args) throws Exception {
        new Netty().run(args);
    }
}
