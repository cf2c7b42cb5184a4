; Runs a plan's kernels from tables of 64-bit words, which program.py writes.
;
; segment: releases the GIL?, steps, then for each: kernel, first chunk, end chunk
; kernel:  rows, tile, tiles in a batch, tiles, tiles in a chunk, most pointers, calls, then each call
; call:    function, pointers, numbers, first error code, then each pointer, then the numbers
; pointer: base, offset, and bytes per batch, per row, per chunk, per thread
; pool:    0 ticket, 8 chunks done, 16 kernel, 17 bases, 18 first chunk, 19 error, 24 threads, 25 active
; ticket:  next chunk from the front (24 bits), end of those left (24 bits), threads allowed
; repeat:  zero, or the function of repeat.ll and its arguments
;
; `word(table, position)` stands for a load of that word, and `at(table, position)` for its address.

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
  br i1 %failed, label %report, label %count
report:
  %error_at = at(%pool, 19)
  store atomic i64 %status, ptr %error_at monotonic, align 8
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

; Works, and returns when it has been idle for a while and no plan that may use it is running.
define internal i64 @work(ptr %pool, i64 %thread, i64 %patience) nounwind {
entry:
  %active_at = at(%pool, 25)
  br label %poll
poll:
  %polls = phi i64 [0, %entry], [%next_polls, %poll]
  %idle = phi i64 [0, %entry], [%next_idle, %poll]
  %next_polls = add i64 %polls, 1
  %worked = call i1 @take_chunks(ptr %pool, i64 %thread)
  call void @relax(i64 %polls)
  %active = load atomic i64, ptr %active_at monotonic, align 8
  %is_needed = icmp sgt i64 %active, %thread
  %is_busy = or i1 %worked, %is_needed
  %longer = add i64 %idle, 1
  %next_idle = select i1 %is_busy, i64 0, i64 %longer
  %stays = icmp slt i64 %next_idle, %patience
  br i1 %stays, label %poll, label %leave
leave:
  ret i64 0
}

define internal i64 @run_segment(ptr %bases, ptr %segment, i64 %pool_address) nounwind {
entry:
  %pool = inttoptr i64 %pool_address to ptr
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
  store i64 0, ptr %error_at
  %back = shl i64 %chunks, 24
  %allowed = shl i64 %threads, 48
  %ticket = or i64 %back, %allowed
  store atomic i64 %ticket, ptr %pool seq_cst, align 8
  %worked = call i1 @take_chunks(ptr %pool, i64 0)
  br label %wait
wait:
  %polls = phi i64 [0, %share], [%next_polls, %wait]
  %next_polls = add i64 %polls, 1
  call void @relax(i64 %polls)
  %done = load atomic i64, ptr %done_at acquire, align 8
  %is_pending = icmp slt i64 %done, %chunks
  br i1 %is_pending, label %wait, label %joined
joined:
  %shared_status = load i64, ptr %error_at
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

; A Python function of NumPy arrays: a segment, a pool, a repeat table, then the bases from 1 on.
; Returns 0, an error code, or -1 if an argument is not exactly an ndarray.
define internal ptr @enter(ptr %ndarray, ptr %arguments, i64 %count, i64 %header) nounwind {
entry:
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
  %segment = load ptr, ptr %data
  %pool = word(%data, 1)
  %bases = at(%data, 2)
  %repeat = load ptr, ptr %bases
  store i64 0, ptr %bases
  %releases = word(%segment, 0)
  %repeater = word(%repeat, 0)
  %either = or i64 %releases, %repeater
  %is_long = icmp ne i64 %either, 0
  br i1 %is_long, label %release, label %quick
quick:
  %quick_status = call i64 @run_segment(ptr %bases, ptr %segment, i64 %pool)
  br label %box
release:
  %state = call ptr @PyEval_SaveThread()
  %is_loop = icmp ne i64 %repeater, 0
  br i1 %is_loop, label %many, label %once
once:
  %once_status = call i64 @run_segment(ptr %bases, ptr %segment, i64 %pool)
  br label %reacquire
many:
  %code = inttoptr i64 %repeater to ptr
  %many_status = call i64 %code(ptr %bases, ptr %segment, i64 %pool, ptr %repeat, ptr @run_segment)
  br label %reacquire
reacquire:
  %long_status = phi i64 [%once_status, %once], [%many_status, %many]
  call void @PyEval_RestoreThread(ptr %state)
  br label %box
box:
  %status = phi i64 [-1, %unbox], [%quick_status, %quick], [%long_status, %reacquire]
  %result = call ptr @PyLong_FromLongLong(i64 %status)
  ret ptr %result
}

declare i32 @yield()
declare ptr @PyEval_SaveThread()
declare void @PyEval_RestoreThread(ptr)
declare ptr @PyLong_FromLongLong(i64)
