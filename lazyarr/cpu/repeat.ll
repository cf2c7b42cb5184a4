; Runs a loop's body step after step. The notation is that of driver.ll.
;
; loop:    pointers, calls, position of the flag among the pointers or -1, then each pointer and call
; pointer: base on even steps, base on odd steps, offset, bytes per step
; call:    function, first pointer, numbers, rows, first error code
;
; A call without a function runs the whole segment, with the pointers as its bases. `repeat` is
; three words: this function, the steps to take, and the loop. It is left with the steps taken.

define internal i64 @repeat(ptr %bases, ptr %segment, i64 %pool, ptr %repeat, ptr %run) nounwind {
entry:
  %steps = word(%repeat, 1)
  %loop_at = at(%repeat, 2)
  %loop = load ptr, ptr %loop_at
  %count = word(%loop, 0)
  %calls = word(%loop, 1)
  %flag = word(%loop, 2)
  %has_flag = icmp sge i64 %flag, 0
  %first_slot = at(%loop, 3)
  %even = alloca i64, i64 %count
  %odd = alloca i64, i64 %count
  %strides = alloca i64, i64 %count
  %movers = alloca i64, i64 %count
  br label %place
place:
  %p = phi i64 [0, %entry], [%next_p, %place]
  %found = phi i64 [0, %entry], [%moving, %place]
  %slot = phi ptr [%first_slot, %entry], [%first_call, %place]
  %even_which = word(%slot, 0)
  %odd_which = word(%slot, 1)
  %offset = word(%slot, 2)
  %stride = word(%slot, 3)
  %even_base = word(%bases, %even_which)
  %odd_base = word(%bases, %odd_which)
  %odd_offset = add i64 %offset, %stride
  %even_address = add i64 %even_base, %offset
  %odd_address = add i64 %odd_base, %odd_offset
  %two_strides = shl i64 %stride, 1
  %even_at = at(%even, %p)
  %odd_at = at(%odd, %p)
  %stride_at = at(%strides, %found)
  %mover_at = at(%movers, %found)
  store i64 %p, ptr %mover_at
  %moves = icmp ne i64 %stride, 0
  %one_more = zext i1 %moves to i64
  %moving = add i64 %found, %one_more
  store i64 %even_address, ptr %even_at
  store i64 %odd_address, ptr %odd_at
  store i64 %two_strides, ptr %stride_at
  %first_call = at(%slot, 4)
  %next_p = add i64 %p, 1
  %more_slots = icmp slt i64 %next_p, %count
  br i1 %more_slots, label %place, label %step
step:
  %taken = phi i64 [1, %place], [%next_taken, %again]
  %pointers = phi ptr [%even, %place], [%others, %again]
  %others = phi ptr [%odd, %place], [%pointers, %again]
  br label %call
call:
  %c = phi i64 [0, %step], [%next_c, %call_done]
  %record = phi ptr [%first_call, %step], [%next_record, %call_done]
  %code = load ptr, ptr %record
  %is_segment = icmp eq ptr %code, null
  br i1 %is_segment, label %segment_call, label %nest_call
segment_call:
  %segment_status = call i64 %run(ptr %pointers, ptr %segment, i64 %pool)
  br label %returned
nest_call:
  %first_pointer = word(%record, 1)
  %own = at(%pointers, %first_pointer)
  %numbers_at = at(%record, 2)
  %numbers = load ptr, ptr %numbers_at
  %rows = word(%record, 3)
  %nest_status = call i64 %code(ptr %own, ptr %numbers, i64 %rows)
  br label %returned
returned:
  %status = phi i64 [%segment_status, %segment_call], [%nest_status, %nest_call]
  %failed = icmp ne i64 %status, 0
  br i1 %failed, label %failure, label %call_done
call_done:
  %next_record = at(%record, 5)
  %next_c = add i64 %c, 1
  %more_calls = icmp slt i64 %next_c, %calls
  br i1 %more_calls, label %call, label %called
called:
  %any_moves = icmp ne i64 %moving, 0
  br i1 %any_moves, label %move, label %test
move:
  %m = phi i64 [0, %called], [%next_m, %move]
  %mover = word(%movers, %m)
  %pointer_at = at(%pointers, %mover)
  %pointer = load i64, ptr %pointer_at
  %distance = word(%strides, %m)
  %moved = add i64 %pointer, %distance
  store i64 %moved, ptr %pointer_at
  %next_m = add i64 %m, 1
  %more_moves = icmp slt i64 %next_m, %moving
  br i1 %more_moves, label %move, label %test
test:
  br i1 %has_flag, label %read_flag, label %again
read_flag:
  %flag_at = at(%pointers, %flag)
  %flag_pointer = load ptr, ptr %flag_at
  %flag_value = load i8, ptr %flag_pointer
  %is_clear = icmp eq i8 %flag_value, 0
  br i1 %is_clear, label %success, label %again
again:
  %next_taken = add i64 %taken, 1
  %goes_on = icmp slt i64 %taken, %steps
  br i1 %goes_on, label %step, label %success
success:
  %steps_at = at(%repeat, 1)
  store i64 %taken, ptr %steps_at
  ret i64 0
failure:
  %first_error = word(%record, 4)
  %error = add i64 %first_error, %status
  ret i64 %error
}
