! Checkpoints through the Fortran module, with the integer communicators of `use mpi`. The example has mpi_f08's.
program checkpoints
  use, intrinsic :: iso_fortran_env, only: int8, int32, int64, real32, real64
  use mpi
  use checks
  implicit none
  integer, parameter :: n = 12
  type(eddy_checkpoint) :: checkpoint
  type(eddy_restart_info) :: info
  integer :: rank, ranks, first, last, ierror

  call MPI_Init(ierror)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, ierror)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, ierror)
  first = rank*n/ranks + 1
  last = (rank + 1)*n/ranks
  if (rank == 0) call execute_command_line('rm -rf fortran-run fortran-members')
  call MPI_Barrier(MPI_COMM_WORLD, ierror)

  call save_moved_arrays_and_sections()
  if (rank == 0) call restart_alone('step-2', 2)
  if (rank == 0) call restart_alone('', 3)
  call MPI_Barrier(MPI_COMM_WORLD, ierror)
  call one_ranks_mistake_fails_on_all()
  if (rank == 0) call a_member_is_saved_right_or_refused()
  call MPI_Finalize(ierror)

contains

  elemental integer function label(i, k, step)
    integer, intent(in) :: i, k, step
    label = i + 100*k + 10000*step
  end function

  subroutine save_moved_arrays_and_sections()
    real(real64), allocatable, target :: u(:, :), fresh(:, :), old(:, :)
    real(real32), target :: q(5, 2*n, first:last)
    complex(real64), target :: modes(first:last)
    integer(int32), target :: marks(n, first:last)
    integer :: step, saved, i, k
    logical :: due
    allocate (u(-1:n + 2, first - 1:last + 1))
    call ok(eddy_checkpoint_open(checkpoint, 'fortran-run   ', MPI_COMM_WORLD, every_steps=2, threads=1))
    call ok(eddy_checkpoint_register(checkpoint, 'u', eddy_array(u, halo=[2, 1]), [n, n], [1, first], &
                                     spacing=[0.5d0, 2d0]))
    call ok(eddy_checkpoint_register(checkpoint, 'q', eddy_array(q(2:4, 2*n:1:-2, :), component_axis=1), [n, n], &
                                     [1, first], bound=eddy_bound(EDDY_ABSOLUTE, 0.25)))
    call ok(eddy_checkpoint_register(checkpoint, 'modes', eddy_array(modes), [n], [first]))
    call ok(eddy_checkpoint_register(checkpoint, 'marks', eddy_array(marks), [n, n], [1, first]))
    call ok(eddy_checkpoint_set(checkpoint, 'viscosity', 1d-3))
    call ok(eddy_checkpoint_set(checkpoint, 'courant', 0.5))
    call ok(eddy_checkpoint_set(checkpoint, 'seed', 2_int64**40))
    call ok(eddy_checkpoint_set(checkpoint, 'case', 'channel  '))

    do step = 1, 3
      ! The registered allocation lives on with stale values, so a kept address would go unnoticed.
      allocate (fresh(-1:n + 2, first - 1:last + 1), source=-1d0)
      q = -1
      do concurrent(i=1:n, k=first:last)
        fresh(i, k) = label(i, k, step)
        q(2:4, 2*n + 2 - 2*i, k) = [1, 2, 3]*label(i, k, step)
        marks(i, k) = -label(i, k, step)
      end do
      modes = [(cmplx(k, step, real64), k=first, last)]
      if (step == 1) call move_alloc(u, old)
      call move_alloc(fresh, u)

      if (step == 3 .and. rank == ranks - 1) call ok(eddy_checkpoint_request(checkpoint))
      call ok(eddy_checkpoint_due(checkpoint, step, due))
      call ok(eddy_checkpoint_set(checkpoint, 'stage', step))
      if (due) call ok(eddy_checkpoint_set_bytes(checkpoint, 'particles', transfer([(step, i=1, rank)], [0_int8])))
      call ok(eddy_checkpoint_step(checkpoint, step, 0.5d0*step, [eddy_array(u), &
                                   eddy_array(q(2:4, 2*n:1:-2, :), component_axis=1), eddy_array(modes), &
                                   eddy_array(marks)], saved))
      call check(saved == merge(EDDY_NOT_DUE, EDDY_SAVED, step == 1) .and. (due .eqv. step > 1), 'what is due')
    end do
    call ok(eddy_checkpoint_wait(checkpoint))
    call ok(eddy_checkpoint_close(checkpoint))
    call ok(eddy_checkpoint_close(checkpoint))
  end subroutine

  subroutine restart_alone(name, step)
    character(*), intent(in) :: name
    integer, intent(in) :: step
    real(real64), target :: u(2*n, n)
    real(real32), target :: q(n, n, 3)
    complex(real64), target :: modes(n)
    integer(int32), target :: marks(0:n + 1, 0:n + 1)
    type(eddy_variable_info) :: variable
    integer(int8), allocatable :: bytes(:)
    character(:), allocatable :: text
    integer(int64) :: seed
    real(real64) :: viscosity
    real(real32) :: courant
    integer :: expected(n, n), stage, i, k
    call ok(eddy_checkpoint_open(checkpoint, 'fortran-run', read_only=.true.))
    call ok(eddy_checkpoint_restart(checkpoint, [eddy_field ::], info, name))
    call ok(eddy_checkpoint_variable_info(checkpoint, 'u', variable))
    call check(all(variable%global_shape(:2) == n .and. variable%spacing(:2) == [0.5d0, 2d0]), 'the variable')

    u = 7
    marks = 7
    call ok(eddy_checkpoint_register(checkpoint, 'u', eddy_array(u(::2, :))))
    call ok(eddy_checkpoint_register(checkpoint, 'q', eddy_array(q, component_axis=3)))
    call ok(eddy_checkpoint_register(checkpoint, 'modes', eddy_array(modes)))
    call ok(eddy_checkpoint_register(checkpoint, 'marks', eddy_array(marks, halo=[1])))
    call ok(eddy_checkpoint_restart(checkpoint, [eddy_array(u(::2, :)), eddy_array(q, component_axis=3), &
                                                 eddy_array(modes), eddy_array(marks)], info, name))
    call check(info%found /= 0 .and. info%step == step .and. info%time == 0.5d0*step .and. info%ranks == ranks, 'info')
    expected = reshape([((label(i, k, step), i=1, n), k=1, n)], [n, n])
    call check(all(u(::2, :) == expected) .and. all(u(2::2, :) == 7), 'a moved array, read into a section')
    call check(all(abs(q(:, :, 1) - expected) <= 0.25 .and. abs(q(:, :, 3) - 3*expected) <= 0.25), 'a section')
    call check(all(modes == [(cmplx(k, step, real64), k=1, n)]), 'complex values')
    call check(all(marks(1:n, 1:n) == -expected) .and. count(marks == 7) == 4*n + 4, 'integers')

    call ok(eddy_checkpoint_get(checkpoint, 'viscosity', viscosity))
    call ok(eddy_checkpoint_get(checkpoint, 'courant', courant))
    call ok(eddy_checkpoint_get(checkpoint, 'seed', seed))
    call ok(eddy_checkpoint_get(checkpoint, 'stage', stage))
    call ok(eddy_checkpoint_get(checkpoint, 'case', text))
    call check(viscosity == 1d-3 .and. courant == 0.5 .and. seed == 2_int64**40 .and. stage == step, 'named numbers')
    call check(text == 'channel' .and. len(text) == 7, 'named text')
    call fails(eddy_checkpoint_get(checkpoint, 'seed', stage), '32 bits')
    call fails(eddy_checkpoint_get(checkpoint, 'absent', stage), 'absent')
    do k = 0, ranks - 1
      call ok(eddy_checkpoint_get_bytes(checkpoint, 'particles', k, bytes))
      call check(size(bytes) == 4*k .and. all(transfer(bytes, [0]) == step), 'a rank''s bytes')
    end do
    call ok(eddy_checkpoint_close(checkpoint))
  end subroutine

  subroutine one_ranks_mistake_fails_on_all()
    real(real64), allocatable, target :: u(:, :)
    real(real64), pointer :: view(:, :)
    integer :: status
    allocate (u(n, first:last), source=0d0)
    call ok(eddy_checkpoint_open(checkpoint, 'fortran-run', comm=MPI_COMM_WORLD, every_steps=1))
    call fails(eddy_checkpoint_register(checkpoint, 'u', eddy_array(u), [n, n], [0, 0]), 'counts from 1')
    call fails(eddy_checkpoint_register(checkpoint, 'u', eddy_array(u), [n, n, n]), '`global_shape`')
    call fails(eddy_checkpoint_register(checkpoint, 'u', eddy_array(u, halo=[n])), 'narrower')
    call ok(eddy_checkpoint_register(checkpoint, 'u', eddy_array(u), [n, n], [1, first]))

    view => u
    if (rank == 1) nullify (view)
    status = eddy_checkpoint_step(checkpoint, 10_int64, 0d0, [eddy_array(view)])
    call check(status == EDDY_INVALID_ARGUMENT, 'an array that is gone')
    if (rank == 1) call fails(status, 'not allocated')
    view => u(merge(2, 1, rank == 2):, :)
    call fails(eddy_checkpoint_step(checkpoint, 11, 0d0, [eddy_array(view)]), 'shape')
    call ok(eddy_checkpoint_close(checkpoint))
  end subroutine

  subroutine a_member_is_saved_right_or_refused()
    type :: cell
      real(real64) :: density, pressure
    end type
    type(cell), target :: cells(n)
    real(real64), target :: pressures(n)
    integer :: status
    cells = cell(1, 2)
    call ok(eddy_checkpoint_open(checkpoint, 'fortran-members', every_steps=1))
    status = eddy_checkpoint_register(checkpoint, 'p', eddy_array(cells%pressure))
    if (status == EDDY_OK) then
      call ok(eddy_checkpoint_step(checkpoint, 1, 0d0, [eddy_array(cells%pressure)]))
      call ok(eddy_checkpoint_wait(checkpoint))
      call ok(eddy_checkpoint_restart(checkpoint, [eddy_array(pressures)], info))
      call check(all(pressures == 2), 'the member')
    else
      call fails(status, 'derived type')
    end if
    call ok(eddy_checkpoint_close(checkpoint))
  end subroutine
end program
