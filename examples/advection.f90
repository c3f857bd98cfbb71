! A scalar carried and diffused by a periodic cellular flow, on slabs with ghost cells. It restarts by itself from the
! latest checkpoint, on any number of ranks.
!
!     mpirun -n 4 advection DIRECTORY STEPS [RELATIVE_BOUND]
program advection
  use, intrinsic :: iso_fortran_env, only: error_unit, int64, real64
  use mpi_f08
  use eddypack
  implicit none
  integer, parameter :: n = 32
  real(real64), parameter :: h = 8*atan(1d0)/n, dt = 0.2d0*h, diffusivity = 0.2d0*h
  real(real64), allocatable, target :: c(:, :, :), next(:, :, :), swap(:, :, :)
  real(real64) :: sines(n), cosines(n)
  type(eddy_checkpoint) :: checkpoint
  type(eddy_restart_info) :: restart
  type(eddy_bound) :: bound
  character(4096) :: directory, argument
  integer :: rank, ranks, first, last, step, steps, saved, i, j, k

  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks)
  if (command_argument_count() < 2 .or. ranks > n) error stop 'usage: mpirun -n 1..32 advection DIRECTORY STEPS [BOUND]'
  call get_command_argument(1, directory)
  call get_command_argument(2, argument)
  read (argument, *) steps
  if (command_argument_count() > 2) then
    call get_command_argument(3, argument)
    bound%kind = EDDY_RELATIVE
    read (argument, *) bound%value
  end if

  first = rank*n/ranks + 1
  last = (rank + 1)*n/ranks
  allocate (c(0:n + 1, 0:n + 1, first - 1:last + 1), next(0:n + 1, 0:n + 1, first - 1:last + 1), source=0d0)
  sines = sin([(i*h, i=1, n)])
  cosines = cos([(i*h, i=1, n)])
  do concurrent(i=1:n, j=1:n, k=first:last)
    c(i, j, k) = (1 + cosines(i))*(1 + sines(j))*(1 + cosines(k))
  end do

  call check(eddy_checkpoint_open(checkpoint, directory, MPI_COMM_WORLD, every_steps=10, keep=3))
  call check(eddy_checkpoint_register(checkpoint, 'concentration', eddy_array(c, halo=[1]), &
                                      global_shape=[n, n, n], start=[1, 1, first], bound=bound, spacing=[h, h, h]))
  call check(eddy_checkpoint_restart(checkpoint, [eddy_array(c)], restart))
  if (rank == 0 .and. restart%found /= 0) print '(a, i0)', 'restarted from step ', restart%step

  do step = int(restart%step) + 1, steps
    call fill_ghost_cells()
    call advance()
    call move_alloc(c, swap)
    call move_alloc(next, c)
    call move_alloc(swap, next)
    call check(eddy_checkpoint_step(checkpoint, step, step*dt, [eddy_array(c)], saved))
    if (saved == EDDY_OUT_OF_TIME) exit
  end do
  call check(eddy_checkpoint_close(checkpoint))

  call report()
  call MPI_Finalize()

contains

  subroutine check(status)
    integer, intent(in) :: status
    if (status == EDDY_OK) return
    write (error_unit, '(a)') eddy_last_error()
    call MPI_Abort(MPI_COMM_WORLD, 1)
  end subroutine

  subroutine fill_ghost_cells()
    integer :: below, above
    below = modulo(rank - 1, ranks)
    above = modulo(rank + 1, ranks)
    c(0, :, :) = c(n, :, :)
    c(n + 1, :, :) = c(1, :, :)
    c(:, 0, :) = c(:, n, :)
    c(:, n + 1, :) = c(:, 1, :)
    call MPI_Sendrecv(c(:, :, last), (n + 2)**2, MPI_DOUBLE_PRECISION, above, 0, &
                      c(:, :, first - 1), (n + 2)**2, MPI_DOUBLE_PRECISION, below, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE)
    call MPI_Sendrecv(c(:, :, first), (n + 2)**2, MPI_DOUBLE_PRECISION, below, 1, &
                      c(:, :, last + 1), (n + 2)**2, MPI_DOUBLE_PRECISION, above, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE)
  end subroutine

  subroutine advance()
    real(real64) :: carried, spread
    do k = first, last
      do j = 1, n
        do i = 1, n
          carried = sines(k)*(c(i + 1, j, k) - c(i - 1, j, k)) + sines(i)*(c(i, j + 1, k) - c(i, j - 1, k)) &
                    + cosines(j)*(c(i, j, k + 1) - c(i, j, k - 1))
          spread = c(i + 1, j, k) + c(i - 1, j, k) + c(i, j + 1, k) + c(i, j - 1, k) + c(i, j, k + 1) &
                   + c(i, j, k - 1) - 6*c(i, j, k)
          next(i, j, k) = c(i, j, k) + dt*(diffusivity*spread/h**2 - carried/(2*h))
        end do
      end do
    end do
  end subroutine

  ! The checksum is of the values' bits, and does not depend on the number of ranks.
  subroutine report()
    integer(int64) :: checksum
    real(real64) :: peak
    call MPI_Allreduce(maxval(c(1:n, 1:n, first:last)), peak, 1, MPI_DOUBLE_PRECISION, MPI_MAX, MPI_COMM_WORLD)
    call MPI_Allreduce(iparity(transfer(c(1:n, 1:n, first:last), [0_int64])), checksum, 1, MPI_INTEGER8, MPI_BXOR, &
                       MPI_COMM_WORLD)
    if (rank == 0) print '(a, f8.6, a, z16.16)', 'peak ', peak, ', checksum ', checksum
  end subroutine
end program
