! What the manual's Fortran snippets take for granted.
module frame
  use, intrinsic :: iso_c_binding
  use, intrinsic :: iso_fortran_env
  use eddypack
  use mpi_f08
  implicit none
  integer :: comm, nx, ny, nz, i0, j0, k0, queue, status
  integer(int64) :: step, last_step
  integer(int8), allocatable :: stream(:)
  real(real64) :: time
  real(real64), allocatable, target :: u(:,:,:,:), p(:,:,:)
  type(eddy_bound) :: bound
  type(eddy_checkpoint) :: cp
  type(eddy_compressor) :: compressor
  type(eddy_model) :: model
  type(eddy_trainer) :: trainer
  integer(c_intptr_t), external :: acc_get_cuda_stream
contains
  subroutine snippet()
    ! SNIPPET
  end subroutine
end module
