! Streams through the Fortran module. It is built with floating-point traps and bounds checks.
program streams
  use, intrinsic :: iso_c_binding
  use, intrinsic :: iso_fortran_env, only: int8, real32, real64
  use checks
  implicit none
  type(eddy_bound), parameter :: lossless = eddy_bound(), loose = eddy_bound(EDDY_ABSOLUTE, 1d-3)
  type(eddy_compressor) :: compressor
  integer(int8), allocatable :: stream(:)
  real(real64), target :: u(-1:22, -1:19, -1:12, 3)
  integer :: i, j, k, c

  do concurrent(i=-1:22, j=-1:19, k=-1:12, c=1:3)
    u(i, j, k, c) = c*sin(0.2d0*i + 0.13d0*j + 0.31d0*k)
  end do
  call ok(eddy_compressor_create(compressor, threads=2))
  call ghost_cells_are_left_alone()
  call sections_and_expressions_hold_their_own_values()
  call boxes_count_from_one()
  call options_reach_the_codec()
  call mistakes_are_named()
  call device_memory_works_if_there_is_a_gpu()
  call the_generated_wrappers_run_a_solver()
  call ok(eddy_compressor_destroy(compressor))
  call fails(eddy_verify(compressor, stream), '`compressor` is null')
  deallocate (stream)

contains

  subroutine ghost_cells_are_left_alone()
    real(real64) :: v(3, 0:21, 17, -2:13)
    type(eddy_info) :: info
    call ok(eddy_compress(compressor, u, loose, stream, halo=[2]))
    call ok(eddy_verify(compressor, stream))
    call ok(eddy_read_info(stream, info))
    call check(all(info%shape == [20, 17, 10]) .and. info%components == 3, 'the shape')
    call check(info%order == EDDY_FORTRAN_ORDER .and. info%stream_bytes == size(stream), 'the description')
    v = 99
    call ok(eddy_decompress(compressor, stream, v, halo=[1, 0, 3], component_axis=1))
    do c = 1, 3
      call check(all(abs(v(c, 1:20, :, 1:10) - u(1:20, 1:17, 1:10, c)) <= 1d-3), 'the bound')
    end do
    call check(count(v == 99) == size(v) - 3*20*17*10, 'the ghost cells')
  end subroutine

  subroutine sections_and_expressions_hold_their_own_values()
    type :: cell
      real(real32) :: density, pressure
    end type
    type(cell) :: cells(7, 5)
    real(real64) :: plane(5, 3), line(3)
    real(real32) :: pressures(7, 5)
    call ok(eddy_compress(compressor, u(20:1:-4, 7, 2:8:3, 2), lossless, stream))
    call ok(eddy_decompress(compressor, stream, plane))
    call check(all(plane == u(20:1:-4, 7, 2:8:3, 2)), 'a reversed section')
    call ok(eddy_compress(compressor, 2*u([5, 1, 9], 1, 1, 1), lossless, stream))
    call ok(eddy_decompress(compressor, stream, line))
    call check(all(line == 2*u([5, 1, 9], 1, 1, 1)), 'an expression')

    pressures = real(u(1:7, 1:5, 1, 1), real32)
    cells = cell(-1, 0)
    call ok(eddy_compress(compressor, pressures, lossless, stream))
    call ok(eddy_decompress(compressor, stream, cells%pressure))
    call check(all(cells%pressure == pressures .and. cells%density == -1), 'a member of a derived type')
  end subroutine

  subroutine boxes_count_from_one()
    real(real64) :: box(4, 3, 2), coarse(5, 5, 3), max_error
    type(eddy_range) :: range
    call ok(eddy_compress(compressor, u(1:20, 1:17, 1:10, 1), lossless, stream))
    call ok(eddy_decompress(compressor, stream, box, start=[17, 1, 5]))
    call check(all(box == u(17:20, 1:3, 5:6, 1)), 'a box')
    call ok(eddy_decompress(compressor, stream, coarse, preview=4))
    call check(all(coarse == u(1:20:4, 1:17:4, 1:10:4, 1)), 'a preview')
    call ok(eddy_compress(compressor, u, loose, stream))
    call ok(eddy_read_component_info(stream, 3, range, max_error))
    call check(range%max == maxval(u(:, :, :, 3)), 'the third component')
  end subroutine

  subroutine options_reach_the_codec()
    type(eddy_info) :: info
    type(eddy_field) :: field
    type(eddy_range) :: ranges(3)
    character(20) :: name = 'velocity'
    field = eddy_array(u)
    call ok(eddy_find_ranges(compressor, field, ranges=ranges))
    call check(ranges(2)%min == minval(u(:, :, :, 2)), 'a range')
    ranges = eddy_range(-50, 50)
    call ok(eddy_compress(compressor, field, eddy_bound(EDDY_RELATIVE, 1d-3), stream, fill=-999d0, name=name, &
                          effort=EDDY_FASTEST, codec=EDDY_PREDICTOR, ranges=ranges))
    call ok(eddy_read_info(stream, info))
    call check(info%fill == -999 .and. info%max_error > 0.01 .and. info%max_error <= 0.1d0, 'the options')
    call check(index(eddy_version(), '.') > 1, 'the version')
  end subroutine

  subroutine mistakes_are_named()
    real(real32) :: single(24, 21, 14, 3)
    integer :: bytes
    bytes = size(stream)
    call fails(eddy_compress(compressor, u, loose, stream, halo=[1, 1]), '`halo` must have')
    call fails(eddy_compress(compressor, u, loose, stream, halo=[8]), 'narrower')
    call fails(eddy_compress(compressor, u, loose, stream, component_axis=5), '`component_axis`')
    call fails(eddy_compress(compressor, u(:, :, :, 2:1), loose, stream), 'no components')
    call fails(eddy_compress(compressor, u(2:1, :, :, :), loose, stream), 'no cells')
    call fails(eddy_compress(compressor, u, loose, stream, ranges=[eddy_range(0, 1)]), 'each component')
    call fails(eddy_compress(compressor, u, eddy_bound(EDDY_RELATIVE, -1), stream), 'negative')
    call check(size(stream) == bytes, 'the earlier stream')
    call fails(eddy_decompress(compressor, stream, single), 'stream')
    call fails(eddy_decompress(compressor, stream, u, start=[0, 0, 0]), 'counted from 1')
    call fails(eddy_verify(compressor, stream(:bytes/2)), 'truncated')
  end subroutine

  subroutine device_memory_works_if_there_is_a_gpu()
    integer(int8), allocatable :: from_device(:)
    real(real64), pointer :: on_device(:, :, :, :)
    type(c_ptr) :: address
    integer :: gpus
    if (eddy_device_count(gpus) /= EDDY_OK) then
      print *, 'skipped device memory: ', eddy_last_error()
      return
    end if
    call ok(eddy_device_allocate(EDDY_CURRENT_DEVICE, c_sizeof(u), address))
    call ok(eddy_copy(address, c_loc(u), c_sizeof(u)))
    ! As in an OpenACC host_data region: the descriptor is on the host, and any read of the values would crash.
    call c_f_pointer(address, on_device, shape(u))
    call ok(eddy_compress(compressor, on_device(:, ::2, :, 2:), loose, from_device, halo=[2], cuda_stream=0_c_intptr_t))
    call ok(eddy_compress(compressor, u(:, ::2, :, 2:), loose, stream, halo=[2]))
    call check(size(stream) == size(from_device), 'the same length')
    call check(all(stream == from_device), 'the same bytes')
    call ok(eddy_decompress(compressor, stream, on_device(:, ::2, :, 2:), halo=[2]))
    call ok(eddy_device_free(address))
  end subroutine

  subroutine the_generated_wrappers_run_a_solver()
    type(eddy_euler) :: solver
    type(eddy_physics) :: physics
    type(eddy_field) :: state
    type(eddy_error_statistics) :: errors(5)
    real(real32), target :: decoded(8, 9, 10, 5)
    real(real64) :: time
    integer(c_int64_t) :: steps
    integer :: start(3), extents(3)
    call ok(eddy_euler_create(eddy_euler_setup(domain=eddy_domain(shape=[8, 9, 10])), solver=solver))
    call ok(eddy_euler_region(solver, start, extents))
    call check(all(start == 1 .and. extents == [8, 9, 10]), 'the region')
    call ok(eddy_euler_set_case(solver, 2))
    call ok(eddy_euler_advance(solver, 0.05d0))
    call ok(eddy_euler_clock(solver, steps, time))
    call check(steps > 0 .and. time == 0.05d0, 'the clock')

    call ok(eddy_euler_conserved(solver, state))
    call ok(eddy_compress(compressor, state, loose, stream))
    call ok(eddy_decompress(compressor, stream, decoded))
    call ok(eddy_physics_create(physics=physics))
    call ok(eddy_compare(physics, state, eddy_array(decoded), errors=errors))
    call check(all(errors%cells == 720 .and. errors%max_error > 0 .and. errors%max_error <= 1d-3), 'the errors')
    call ok(eddy_physics_destroy(physics))
    call ok(eddy_euler_destroy(solver))
  end subroutine
end program
