! The jobs of interfaces.c, through the Fortran module.
module jobs
  use, intrinsic :: iso_c_binding
  use eddypack
  implicit none
  integer, parameter :: halo = 2
  type(eddy_compressor) :: compressor
  integer(c_int8_t), allocatable :: stream(:)
  type(eddy_checkpoint) :: checkpoint
  real(c_float), pointer :: u(:, :, :)
  ! The first and last cell of each box.
  integer, allocatable :: corners(:, :, :)
  integer :: step = 0
contains
  integer(c_int) function compress(n, values, bound, named) bind(c)
    integer(c_int), value :: n, named
    real(c_float), intent(in) :: values(n, n, n)
    real(c_double), value :: bound
    if (.not. allocated(stream)) compress = eddy_compressor_create(compressor, threads=1)
    if (named /= 0) compress = eddy_compress(compressor, values, eddy_bound(EDDY_ABSOLUTE, bound), stream, name='u')
    if (named == 0) compress = eddy_compress(compressor, values, eddy_bound(EDDY_ABSOLUTE, bound), stream)
  end function

  integer(c_int) function decompress(n, values) bind(c)
    integer(c_int), value :: n
    real(c_float), intent(inout) :: values(n, n, n)
    decompress = eddy_decompress(compressor, stream, values)
  end function

  integer(c_int) function open_checkpoints(directory, effort) bind(c)
    character(kind=c_char), intent(in) :: directory(*)
    integer(c_int), value :: effort
    character(:), allocatable :: path
    path = ''
    do while (directory(len(path) + 1) /= c_null_char)
      path = path//directory(len(path) + 1)
    end do
    corners = reshape([integer ::], [3, 2, 0])
    open_checkpoints = eddy_checkpoint_open(checkpoint, path, every_steps=1, keep=1, effort=effort, threads=1)
  end function

  integer(c_int) function add_box(n, ghosted, bound, start, extents) bind(c)
    integer(c_int), value :: n
    type(c_ptr), value :: ghosted
    real(c_double), value :: bound
    integer(c_int), intent(in) :: start(3), extents(3)
    integer :: first(3), count
    call c_f_pointer(ghosted, u, [n, n, n] + 2*halo)
    first = start(3:1:-1) + 1
    count = size(corners, 3) + 1
    corners = reshape([corners, halo + first, halo + first + extents(3:1:-1) - 1], [3, 2, count])
    add_box = eddy_checkpoint_register(checkpoint, 'u', box(count), [n, n, n], first, eddy_bound(EDDY_ABSOLUTE, bound))
  end function

  type(eddy_field) function box(i)
    integer, intent(in) :: i
    associate (first => corners(:, 1, i), last => corners(:, 2, i))
      box = eddy_array(u(first(1):last(1), first(2):last(2), first(3):last(3)))
    end associate
  end function

  integer(c_int) function save() bind(c)
    integer :: i
    step = step + 1
    save = eddy_checkpoint_step(checkpoint, step, 0d0, [(box(i), i=1, size(corners, 3))])
    if (save == EDDY_OK) save = eddy_checkpoint_wait(checkpoint)
  end function

  integer(c_int) function restart() bind(c)
    type(eddy_restart_info) :: from
    integer :: i
    restart = eddy_checkpoint_restart(checkpoint, [(box(i), i=1, size(corners, 3))], from)
  end function

  integer(c_int) function close_checkpoints() bind(c)
    close_checkpoints = eddy_checkpoint_close(checkpoint)
  end function
end module
