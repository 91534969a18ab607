// SPDX-License-Identifier: MIT

// The workloads of c/timers.c on Go's time.AfterFunc, Stop and Reset; submit is a go statement.
package main

import (
	"fmt"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
	_ "unsafe" // for go:linkname
)

const (
	ms   = time.Millisecond
	far  = 30 * time.Second
	near = 100 * ms

	timedOperations = 50_000 // a thread
)

// One counter for each of the scheduler's processors, so that callbacks share no cache line.
type counter struct {
	atomic.Int64
	_ [120]byte
}

var (
	counters = make([]counter, max(runtime.NumCPU(), runtime.GOMAXPROCS(0)))
	expected int64
)

//go:linkname procPin runtime.procPin
func procPin() int

//go:linkname procUnpin runtime.procUnpin
func procUnpin()

func fired() {
	counters[procPin()].Add(1)
	procUnpin()
}

func fires() (sum int64) {
	for i := range counters {
		sum += counters[i].Load()
	}
	return sum
}

type rng uint64

func (r *rng) below(n time.Duration) time.Duration {
	*r = *r*6364136223846793005 + 1442695040888963407
	return time.Duration((*r >> 32) * rng(n) >> 32)
}

func require(ok bool, problem string) {
	if !ok {
		fmt.Fprintln(os.Stderr, problem)
		os.Exit(1)
	}
}

func report(name string, value float64) { fmt.Printf("%s %.1f\n", name, value) }

func cpuNs() float64 {
	var u syscall.Rusage
	require(syscall.Getrusage(syscall.RUSAGE_SELF, &u) == nil, "cannot read the CPU time")
	return float64(u.Utime.Nano() + u.Stime.Nano())
}

func number(s string) int {
	n, err := strconv.Atoi(s)
	require(err == nil, "not a number: "+s)
	return n
}

func liveHeap() float64 {
	var m runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&m)
	return float64(m.HeapAlloc)
}

func awaitMore(n int) {
	start := time.Now()
	for expected += int64(n); fires() < expected; time.Sleep(ms) {
		require(time.Since(start) < 20*time.Second, "callbacks are missing")
	}
}

func churn(n, threads int, rearm bool) {
	require(threads > 0 && n >= threads, "there are fewer timers than threads")
	var ops atomic.Int64
	var stopping atomic.Bool
	var filled, finished sync.WaitGroup
	durations := make([]time.Duration, threads*timedOperations)
	filled.Add(threads)
	for id := range threads {
		finished.Go(func() {
			r := rng(id + 1)
			mine := make([]*time.Timer, n/threads)
			for i := range mine {
				delay := far
				if !rearm {
					delay += r.below(time.Second)
				}
				mine[i] = time.AfterFunc(delay, fired)
			}
			filled.Done()
			once := func() {
				t := &mine[r.below(time.Duration(len(mine)))]
				if rearm {
					(*t).Reset(far)
				} else {
					(*t).Stop()
					*t = time.AfterFunc(far+r.below(time.Second), fired)
				}
			}
			for ; !stopping.Load(); ops.Add(256) {
				for range 256 {
					once()
				}
			}
			epoch := time.Now() // Since reads one clock, and Now two
			for i := range timedOperations {
				began := time.Since(epoch)
				once()
				durations[id*timedOperations+i] = time.Since(epoch) - began
			}
		})
	}
	filled.Wait()
	time.Sleep(100 * ms)
	before, start, cpu := ops.Load(), time.Now(), cpuNs()
	time.Sleep(300 * ms)
	done, wall, cpu := float64(ops.Load()-before), time.Since(start), cpuNs()-cpu
	stopping.Store(true)
	finished.Wait()
	report("wall_ns", float64(wall)/done)
	report("cpu_ns", cpu/done)
	slices.Sort(durations)
	report("p999_ns", float64(durations[len(durations)*999/1000]))
	statm, err := os.ReadFile("/proc/self/statm")
	require(err == nil, "cannot read /proc/self/statm")
	report("rss_mb", float64(number(strings.Fields(string(statm))[1])*os.Getpagesize())/(1<<20))
}

func expire(sameDelay bool) {
	const n = 500_000
	r := rng(1)
	for pass := range 2 {
		cpu := cpuNs()
		for range n {
			delay := near
			if !sameDelay {
				delay = r.below(near)
			}
			time.AfterFunc(delay, fired)
		}
		awaitMore(n)
		if pass > 0 {
			report("cpu_ns", (cpuNs()-cpu)/n)
		}
	}
}

func submit() {
	const n = 1_000_000
	for pass := range 2 {
		start := time.Now()
		for range n {
			go fired()
		}
		awaitMore(n)
		if pass > 0 {
			report("wall_ns", float64(time.Since(start))/n)
		}
	}
}

func bursts(count, size int) []time.Duration {
	lateness := make([]time.Duration, count*size)
	r, start := rng(1), time.Now()
	for b := range count {
		for i := b * size; i < (b+1)*size; i++ {
			delay := ms + r.below(99000)*time.Microsecond
			callback := func() { lateness[i] += time.Since(start); fired() }
			lateness[i] = -(time.Since(start) + delay)
			time.AfterFunc(delay, callback)
		}
		time.Sleep(time.Duration(b+1)*50*ms - time.Since(start))
	}
	time.Sleep(50 * ms)
	awaitMore(len(lateness))
	return lateness
}

func late() {
	bursts(6, 10_000)
	start, cpu := time.Now(), cpuNs()
	samples := bursts(20, 100)
	wall, cpu := time.Since(start), cpuNs()-cpu
	slices.Sort(samples)
	early, _ := slices.BinarySearch(samples, 0)
	report("p50_us", float64(samples[len(samples)/2])/1e3)
	report("p99_us", float64(samples[len(samples)*99/100])/1e3)
	report("early", float64(early))
	report("cpu_pct", 100*cpu/float64(wall))
}

func mem() {
	const n = 2_000_000
	r, before := rng(1), liveHeap()
	handles := make([]*time.Timer, n)
	for i := range handles {
		handles[i] = time.AfterFunc(far+r.below(time.Second), fired)
	}
	report("bytes", (liveHeap()-before)/n)
	runtime.KeepAlive(handles)
}

func main() {
	args := append(os.Args[1:], "", "", "")
	switch args[0] {
	case "churn":
		churn(number(args[1]), number(args[2]), false)
	case "rearm":
		churn(number(args[1]), 1, true)
	case "fire":
		expire(false)
	case "one-delay":
		expire(true)
	case "submit":
		submit()
	case "late":
		late()
	case "mem":
		mem()
	default:
		require(false, "usage: churn N T | rearm N | fire | one-delay | submit | late | mem")
	}
	time.Sleep(20 * ms)
	require(fires() == expected, "too many callbacks ran")
}
