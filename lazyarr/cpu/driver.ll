; Runs a plan's kernels from tables of 64-bit words, which program.py writes.
;
; segment: mode, steps, then for each: kernel, first chunk, end chunk
; kernel:  rows, tile, tiles in a batch, tiles, tiles in a chunk, most pointers, calls, then each call
; call:    function, pointers, numbers, first error code, then each pointer, then the numbers
; pointer: base, offset, and bytes per batch, per row, per chunk, per thread
; pool:    0 ticket, 8 chunks done, 16 kernel, 17 bases, 18 first chunk, 19 error, 20 flags,
;          24 threads, 25 active, 26 a signal has raised
; error:   a status (32 bits), then its chunk, so that the earliest failure is the least
; ticket:  next chunk from the front (24 bits), end of those left (24 bits), threads allowed
; routine: mode, function, the addresses of run_segment and call_python, then its own numbers
; mode:    1 releases the GIL, 2 is a routine, 4 may be stopped between chunks by a signal
;
; `word(table, position)` stands for a load of that word, and `at(table, position)` for its address.
; `read_clock` and `sleep` do nothing on Windows, which has no fine clock of a thread's time.
; `FLAGS` stands for the mask of the floating-point errors, and `OVERFLOW` and so on for its bits.

; Returns this thread's floating-point flags, and clears them, which is slow and seldom needed.
define internal i32 @take_flags() nounwind {
entry:
  %flags = call i32 @fetestexcept(i32 FLAGS)
  %is_clear = icmp eq i32 %flags, 0
  br i1 %is_clear, label %leave, label %clear
clear:
  %ignored = call i32 @feclearexcept(i32 FLAGS)
  br label %leave
leave:
  ret i32 %flags
}

; Divides at run time, for the flags.
define internal void @divide(i1 %is_wanted, double %x, double %y) nounwind {
entry:
  %cell = alloca double
  br i1 %is_wanted, label %work, label %leave
work:
  store volatile double %x, ptr %cell
  %hidden = load volatile double, ptr %cell
  %quotient = fdiv double %hidden, %y
  store volatile double %quotient, ptr %cell
  br label %leave
leave:
  ret void
}

; Windows has `feraiseexcept` only in a header.
define internal void @raise_flags(i32 %flags) nounwind {
entry:
  %by_zero_bit = and i32 %flags, BY_ZERO
  %has_by_zero = icmp ne i32 %by_zero_bit, 0
  call void @divide(i1 %has_by_zero, double 1.0, double 0.0)
  %overflow_bit = and i32 %flags, OVERFLOW
  %has_overflow = icmp ne i32 %overflow_bit, 0
  call void @divide(i1 %has_overflow, double 1.0e300, double 1.0e-300)
  %underflow_bit = and i32 %flags, UNDERFLOW
  %has_underflow = icmp ne i32 %underflow_bit, 0
  call void @divide(i1 %has_underflow, double 1.0e-300, double 1.0e300)
  %invalid_bit = and i32 %flags, INVALID
  %has_invalid = icmp ne i32 %invalid_bit, 0
  call void @divide(i1 %has_invalid, double 0.0, double 0.0)
  ret void
}

define internal i64 @run_chunk(ptr %kernel, ptr %bases, i64 %chunk, i64 %thread) nounwind {
entry:
  %rows = word(%kernel, 0)
  %tile_rows = word(%kernel, 1)
  %per_batch = word(%kernel, 2)
  %tiles = word(%kernel, 3)
  %per_chunk = word(%kernel, 4)
  %most = word(%kernel, 5)
  %calls = word(%kernel, 6)
  %first_call = at(%kernel, 7)
  %pointers = alloca i64, i64 %most
  %first = mul i64 %chunk, %per_chunk
  %beyond = add i64 %first, %per_chunk
  %end = call i64 @llvm.smin.i64(i64 %beyond, i64 %tiles)
  br label %tile
tile:
  %t = phi i64 [%first, %entry], [%next_t, %tile_done]
  %batch = udiv i64 %t, %per_batch
  %place = urem i64 %t, %per_batch
  %row = mul i64 %place, %tile_rows
  %following = add i64 %place, 1
  %is_last = icmp eq i64 %following, %per_batch
  %rest = sub i64 %rows, %row
  %length = select i1 %is_last, i64 %rest, i64 %tile_rows
  br label %call
call:
  %c = phi i64 [0, %tile], [%next_c, %call_done]
  %record = phi ptr [%first_call, %tile], [%next_record, %call_done]
  %count = word(%record, 1)
  %first_slot = at(%record, 4)
  br label %pointer
pointer:
  %p = phi i64 [0, %call], [%next_p, %pointer]
  %slot = phi ptr [%first_slot, %call], [%numbers, %pointer]
  %which = word(%slot, 0)
  %base = word(%bases, %which)
  %offset = word(%slot, 1)
  %batch_step = word(%slot, 2)
  %row_step = word(%slot, 3)
  %chunk_step = word(%slot, 4)
  %thread_step = word(%slot, 5)
  %by_batch = mul i64 %batch, %batch_step
  %by_row = mul i64 %row, %row_step
  %by_chunk = mul i64 %chunk, %chunk_step
  %by_thread = mul i64 %thread, %thread_step
  %start = add i64 %base, %offset
  %by_tile = add i64 %by_batch, %by_row
  %by_owner = add i64 %by_chunk, %by_thread
  %moved = add i64 %by_tile, %by_owner
  %address = add i64 %start, %moved
  %target = at(%pointers, %p)
  store i64 %address, ptr %target
  %numbers = at(%slot, 6)
  %next_p = add i64 %p, 1
  %more_pointers = icmp slt i64 %next_p, %count
  br i1 %more_pointers, label %pointer, label %invoke
invoke:
  %code = load ptr, ptr %record
  %status = call i64 %code(ptr %pointers, ptr %numbers, i64 %length)
  %failed = icmp ne i64 %status, 0
  br i1 %failed, label %failure, label %call_done
call_done:
  %number_count = word(%record, 2)
  %next_record = at(%numbers, %number_count)
  %next_c = add i64 %c, 1
  %more_calls = icmp slt i64 %next_c, %calls
  br i1 %more_calls, label %call, label %tile_done
tile_done:
  %next_t = add i64 %t, 1
  %more_tiles = icmp slt i64 %next_t, %end
  br i1 %more_tiles, label %tile, label %success
success:
  ret i64 0
failure:
  %first_error = word(%record, 3)
  %error = add i64 %first_error, %status
  ret i64 %error
}

; Runs chunks until none is left to claim, and returns whether it ran any. The caller claims from
; the front and workers from the back, so each tends to meet the same memory in every kernel.
define internal i1 @take_chunks(ptr %pool, i64 %thread) nounwind {
entry:
  %is_caller = icmp eq i64 %thread, 0
  %change = select i1 %is_caller, i64 1, i64 -16777216
  br label %look
look:
  %any = phi i1 [false, %entry], [%any, %claim], [true, %count]
  %ticket = load atomic i64, ptr %pool acquire, align 8
  %front = and i64 %ticket, 16777215
  %upper = lshr i64 %ticket, 24
  %back = and i64 %upper, 16777215
  %allowed = lshr i64 %ticket, 48
  %is_left = icmp ult i64 %front, %back
  %is_allowed = icmp ult i64 %thread, %allowed
  %wanted = and i1 %is_left, %is_allowed
  br i1 %wanted, label %claim, label %finished
claim:
  %taken = add i64 %ticket, %change
  %exchange = cmpxchg ptr %pool, i64 %ticket, i64 %taken acq_rel acquire
  %won = extractvalue {i64, i1} %exchange, 1
  br i1 %won, label %run, label %look
run:
  %last = sub i64 %back, 1
  %claimed = select i1 %is_caller, i64 %front, i64 %last
  %kernel_at = at(%pool, 16)
  %kernel = load ptr, ptr %kernel_at
  %bases_at = at(%pool, 17)
  %bases = load ptr, ptr %bases_at
  %first = word(%pool, 18)
  %chunk = add i64 %first, %claimed
  %status = call i64 @run_chunk(ptr %kernel, ptr %bases, i64 %chunk, i64 %thread)
  %failed = icmp ne i64 %status, 0
  br i1 %is_caller, label %ran, label %flags
flags:
  %raised = call i32 @fetestexcept(i32 FLAGS)
  %is_clear = icmp eq i32 %raised, 0
  br i1 %is_clear, label %ran, label %hand_over
hand_over:
  %flags_at = at(%pool, 20)
  %others = atomicrmw or ptr %flags_at, i32 %raised monotonic
  %cleared = call i32 @feclearexcept(i32 FLAGS)
  br label %ran
ran:
  br i1 %failed, label %report, label %count
report:
  %error_at = at(%pool, 19)
  %rank = shl i64 %claimed, 32
  %code = and i64 %status, 4294967295
  %ranked = or i64 %rank, %code
  %earlier = atomicrmw umin ptr %error_at, i64 %ranked monotonic
  br label %count
count:
  %done_at = at(%pool, 8)
  %done = atomicrmw add ptr %done_at, i64 1 seq_cst
  br label %look
finished:
  ret i1 %any
}

; Waits a moment. Now and then it offers the core, since the thread waited for may be queued on it.
define internal void @relax(i64 %polls) nounwind {
entry:
  pause()
  %phase = and i64 %polls, 63
  %is_due = icmp eq i64 %phase, 63
  br i1 %is_due, label %offer, label %leave
offer:
  %ignored = call i32 @yield()
  br label %leave
leave:
  ret void
}

define internal i64 @nanoseconds(i32 %clock) nounwind {
entry:
  %time = alloca [2 x i64]
  store [2 x i64] zeroinitializer, ptr %time
  read_clock(i32 %clock, ptr %time)
  %seconds = word(%time, 0)
  %rest = word(%time, 1)
  %whole = mul i64 %seconds, 1000000000
  %sum = add i64 %whole, %rest
  ret i64 %sum
}

; A worker that shares its core holds up the others whenever it is put aside in a chunk. So each
; millisecond it asks how long it has really run. If it has lost over a quarter of the time, it
; sleeps, for twice as long as last time. `watch` holds both clocks at the last look, and that span.
; Returns whether it should rather wait to be woken, since no plan needs it.
define internal i1 @give_way(ptr %watch, i1 %is_busy) nounwind {
entry:
  %now = call i64 @nanoseconds(i32 WALL_CLOCK)
  %then = word(%watch, 0)
  %passed = sub i64 %now, %then
  %is_due = icmp sgt i64 %passed, 1000000
  br i1 %is_due, label %judge, label %leave
judge:
  %used = call i64 @nanoseconds(i32 THREAD_CLOCK)
  %used_before = word(%watch, 1)
  %last_rest = word(%watch, 2)
  store i64 %used, ptr %used_before.at
  %ran = sub i64 %used, %used_before
  %lost = sub i64 %passed, %ran
  %quarter = lshr i64 %passed, 2
  %is_crowded = icmp sgt i64 %lost, %quarter
  %doubled = shl i64 %last_rest, 1
  %at_least = call i64 @llvm.smax.i64(i64 %doubled, i64 1000)
  %longer = call i64 @llvm.smin.i64(i64 %at_least, i64 128000)
  %eighth = lshr i64 %last_rest, 3
  %shorter = sub i64 %last_rest, %eighth
  %rest = select i1 %is_crowded, i64 %longer, i64 %shorter
  store i64 %rest, ptr %last_rest.at
  br i1 %is_crowded, label %crowded, label %restart
crowded:
  br i1 %is_busy, label %sleep, label %leave
sleep:
  %microseconds = trunc i64 %rest to i32
  sleep(i32 %microseconds)
  br label %restart
restart:
  %start = call i64 @nanoseconds(i32 WALL_CLOCK)
  store i64 %start, ptr %watch
  br label %leave
leave:
  %retires = phi i1 [false, %entry], [true, %crowded], [false, %restart]
  ret i1 %retires
}

; Works, and returns when it has been idle for a while and no plan that may use it is running.
define internal i64 @work(ptr %pool, i64 %thread, i64 %patience) nounwind {
entry:
  %active_at = at(%pool, 25)
  %stale = call i32 @take_flags()
  %watch = alloca [3 x i64]
  %now = call i64 @nanoseconds(i32 WALL_CLOCK)
  %used = call i64 @nanoseconds(i32 THREAD_CLOCK)
  %used_at = at(%watch, 1)
  store [3 x i64] zeroinitializer, ptr %watch
  store i64 %now, ptr %watch
  store i64 %used, ptr %used_at
  br label %poll
poll:
  %polls = phi i64 [0, %entry], [%next_polls, %go_on]
  %idle = phi i64 [0, %entry], [%next_idle, %go_on]
  %next_polls = add i64 %polls, 1
  %worked = call i1 @take_chunks(ptr %pool, i64 %thread)
  call void @relax(i64 %polls)
  %active = load atomic i64, ptr %active_at monotonic, align 8
  %is_needed = icmp sgt i64 %active, %thread
  %is_busy = or i1 %worked, %is_needed
  %phase = and i64 %next_polls, 63
  %has_yielded = icmp eq i64 %phase, 0
  %looks = or i1 %worked, %has_yielded
  br i1 %looks, label %look, label %go_on
look:
  %retires = call i1 @give_way(ptr %watch, i1 %is_busy)
  br i1 %retires, label %leave, label %go_on
go_on:
  %longer = add i64 %idle, 1
  %next_idle = select i1 %is_busy, i64 0, i64 %longer
  %stays = icmp slt i64 %next_idle, %patience
  br i1 %stays, label %poll, label %leave
leave:
  ret i64 0
}

; Calls a Python function with an address. With no function it handles signals, and the address is
; the pool's, whose other threads then stop too. Returns 0, or -2 with the exception left set.
define internal i64 @call_python(ptr %callable, ptr %address) nounwind {
entry:
  %flags = call i32 @take_flags()
  %state = call i32 @PyGILState_Ensure()
  %is_poll = icmp eq ptr %callable, null
  br i1 %is_poll, label %poll, label %call
poll:
  %stop_at = at(%address, 26)
  %stop = load atomic i64, ptr %stop_at monotonic, align 8
  %is_stopped = icmp ne i64 %stop, 0
  br i1 %is_stopped, label %leave, label %signals
signals:
  %handled = call i32 @PyErr_CheckSignals()
  %raised = icmp ne i32 %handled, 0
  %threads = word(%address, 24)
  %has_workers = icmp sgt i64 %threads, 1
  %tells = and i1 %raised, %has_workers
  %flag = zext i1 %tells to i64
  %before = atomicrmw or ptr %stop_at, i64 %flag monotonic
  br label %leave
call:
  %argument = call ptr @PyLong_FromVoidPtr(ptr %address)
  %result = call ptr (ptr, ...) @PyObject_CallFunctionObjArgs(ptr %callable, ptr %argument, ptr null)
  call void @Py_DecRef(ptr %argument)
  call void @Py_DecRef(ptr %result)
  %is_null = icmp eq ptr %result, null
  br label %leave
leave:
  %failed = phi i1 [true, %poll], [%raised, %signals], [%is_null, %call]
  call void @PyGILState_Release(i32 %state)
  %pythons = call i32 @take_flags()
  call void @raise_flags(i32 %flags)
  %status = select i1 %failed, i64 -2, i64 0
  ret i64 %status
}

define internal i64 @run_segment(ptr %bases, ptr %segment, ptr %pool) nounwind {
entry:
  %mode = word(%segment, 0)
  %is_stoppable = icmp eq i64 %mode, 4
  %steps = word(%segment, 1)
  %first_step = at(%segment, 2)
  %threads = word(%pool, 24)
  %has_workers = icmp sgt i64 %threads, 1
  br label %next
next:
  %s = phi i64 [0, %entry], [%next_s, %step_done]
  %step = phi ptr [%first_step, %entry], [%next_step, %step_done]
  %more = icmp slt i64 %s, %steps
  br i1 %more, label %begin, label %success
begin:
  %kernel = load ptr, ptr %step
  %first = word(%step, 1)
  %end = word(%step, 2)
  %chunks = sub i64 %end, %first
  %is_divided = icmp sgt i64 %chunks, 1
  %is_shared = and i1 %has_workers, %is_divided
  br i1 %is_shared, label %share, label %alone
alone:
  %chunk = phi i64 [%first, %begin], [%next_chunk, %alone]
  %own_status = call i64 @run_chunk(ptr %kernel, ptr %bases, i64 %chunk, i64 0)
  %next_chunk = add i64 %chunk, 1
  %more_chunks = icmp slt i64 %next_chunk, %end
  %is_fine = icmp eq i64 %own_status, 0
  %goes_on = and i1 %more_chunks, %is_fine
  br i1 %goes_on, label %alone, label %step_done
share:
  %done_at = at(%pool, 8)
  %kernel_at = at(%pool, 16)
  %bases_at = at(%pool, 17)
  %first_at = at(%pool, 18)
  %error_at = at(%pool, 19)
  store atomic i64 0, ptr %done_at monotonic, align 8
  store ptr %kernel, ptr %kernel_at
  store ptr %bases, ptr %bases_at
  store i64 %first, ptr %first_at
  store i64 -4294967296, ptr %error_at
  %flags_at = at(%pool, 20)
  store i32 0, ptr %flags_at
  %back = shl i64 %chunks, 24
  %allowed = shl i64 %threads, 48
  %ticket = or i64 %back, %allowed
  store atomic i64 %ticket, ptr %pool seq_cst, align 8
  %worked = call i1 @take_chunks(ptr %pool, i64 0)
  br label %wait
wait:
  %polls = phi i64 [0, %share], [%next_polls, %look]
  %next_polls = add i64 %polls, 1
  call void @relax(i64 %polls)
  %phase = and i64 %next_polls, 262143
  %is_late = icmp eq i64 %phase, 0
  %is_due = and i1 %is_late, %is_stoppable
  br i1 %is_due, label %signals, label %look
signals:
  %ignored = call i64 @call_python(ptr null, ptr %pool)
  br label %look
look:
  %done = load atomic i64, ptr %done_at acquire, align 8
  %is_pending = icmp slt i64 %done, %chunks
  br i1 %is_pending, label %wait, label %joined
joined:
  %flags = load i32, ptr %flags_at
  call void @raise_flags(i32 %flags)
  %ranked = load i64, ptr %error_at
  %code = trunc i64 %ranked to i32
  %error = sext i32 %code to i64
  %stop = word(%pool, 26)
  %is_stopped = icmp ne i64 %stop, 0
  %shared_status = select i1 %is_stopped, i64 -2, i64 %error
  br label %step_done
step_done:
  %status = phi i64 [%own_status, %alone], [%shared_status, %joined]
  %next_s = add i64 %s, 1
  %next_step = at(%step, 3)
  %failed = icmp ne i64 %status, 0
  br i1 %failed, label %failure, label %next
success:
  ret i64 0
failure:
  ret i64 %status
}

; A Python function of NumPy arrays: a segment or a routine, a pool, then the bases from 1 on.
; Returns 0, an error code, or -1 if an argument is not exactly an ndarray. Raises what Python
; raised in a routine. Its `self` is an array of the type ndarray, and a function to tell of flags.
define internal ptr @enter(ptr %self, ptr %arguments, i64 %count, i64 %header) nounwind {
entry:
  %closure_at = getelementptr i8, ptr %self, i64 %header
  %closure = load ptr, ptr %closure_at
  %ndarray = load ptr, ptr %closure
  %stale = call i32 @take_flags()
  %data = alloca ptr, i64 %count
  %type_offset = sub i64 %header, 8
  br label %unbox
unbox:
  %i = phi i64 [0, %entry], [%next_i, %read]
  %object_at = at(%arguments, %i)
  %object = load ptr, ptr %object_at
  %type_at = getelementptr i8, ptr %object, i64 %type_offset
  %type = load ptr, ptr %type_at
  %is_array = icmp eq ptr %type, %ndarray
  br i1 %is_array, label %read, label %box
read:
  %pointer_at = getelementptr i8, ptr %object, i64 %header
  %pointer = load ptr, ptr %pointer_at
  %target = at(%data, %i)
  store ptr %pointer, ptr %target
  %next_i = add i64 %i, 1
  %more = icmp slt i64 %next_i, %count
  br i1 %more, label %unbox, label %start
start:
  %table = load ptr, ptr %data
  %bases = at(%data, 1)
  %pool = load ptr, ptr %bases
  store i64 0, ptr %bases
  %mode = word(%table, 0)
  %function_at = at(%table, 1)
  %function = load ptr, ptr %function_at
  %is_routine = icmp ugt i64 %mode, 1
  %code = select i1 %is_routine, ptr %function, ptr @run_segment
  %releases = trunc i64 %mode to i1
  br i1 %releases, label %release, label %quick
quick:
  %quick_status = call i64 %code(ptr %bases, ptr %table, ptr %pool)
  br label %box
release:
  %state = call ptr @PyEval_SaveThread()
  %long_status = call i64 %code(ptr %bases, ptr %table, ptr %pool)
  %stop_at = at(%pool, 26)
  store atomic i64 0, ptr %stop_at monotonic, align 8
  call void @PyEval_RestoreThread(ptr %state)
  br label %box
box:
  %status = phi i64 [-1, %unbox], [%quick_status, %quick], [%long_status, %release]
  %is_raising = icmp eq i64 %status, -2
  br i1 %is_raising, label %tell_first, label %flags
tell_first:
  %kept = call i32 @take_flags()
  %has_none = icmp eq i32 %kept, 0
  br i1 %has_none, label %raise, label %set_aside
set_aside:
  %error_type = alloca ptr
  %error_value = alloca ptr
  %error_frames = alloca ptr
  call void @PyErr_Fetch(ptr %error_type, ptr %error_value, ptr %error_frames)
  %same_note = word(%closure, 1)
  %note_function = inttoptr i64 %same_note to ptr
  %kept_address = inttoptr i32 %kept to ptr
  %ignored = call i64 @call_python(ptr %note_function, ptr %kept_address)
  %its_type = load ptr, ptr %error_type
  %its_value = load ptr, ptr %error_value
  %its_frames = load ptr, ptr %error_frames
  call void @PyErr_Restore(ptr %its_type, ptr %its_value, ptr %its_frames)
  br label %raise
flags:
  %raised = call i32 @take_flags()
  %is_clear = icmp eq i32 %raised, 0
  br i1 %is_clear, label %answer, label %tell
tell:
  %note_at = at(%closure, 1)
  %note = load ptr, ptr %note_at
  %as_address = inttoptr i32 %raised to ptr
  %told = call i64 @call_python(ptr %note, ptr %as_address)
  %is_told = icmp eq i64 %told, 0
  br i1 %is_told, label %answer, label %raise
raise:
  ret ptr null
answer:
  %result = call ptr @PyLong_FromLongLong(i64 %status)
  ret ptr %result
}

declare i32 @yield()
declare i32 @clock_gettime(i32, ptr)
declare i32 @usleep(i32)
declare i32 @fetestexcept(i32)
declare i32 @feclearexcept(i32)
declare ptr @PyEval_SaveThread()
declare void @PyEval_RestoreThread(ptr)
declare i32 @PyGILState_Ensure()
declare void @PyGILState_Release(i32)
declare i32 @PyErr_CheckSignals()
declare void @PyErr_Fetch(ptr, ptr, ptr)
declare void @PyErr_Restore(ptr, ptr, ptr)
declare ptr @PyObject_CallFunctionObjArgs(ptr, ...)
declare ptr @PyLong_FromLongLong(i64)
declare ptr @PyLong_FromVoidPtr(ptr)
declare void @Py_DecRef(ptr)
