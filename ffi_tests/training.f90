! Training and models through the Fortran module. It is built with floating-point traps.
program training
  use, intrinsic :: iso_fortran_env, only: int8, real64
  use checks
  implicit none
  type(eddy_bound), parameter :: bound = eddy_bound(EDDY_ABSOLUTE, 1d-2)
  type(eddy_compressor) :: writer, reader
  type(eddy_trainer) :: trainer
  type(eddy_training_progress) :: progress
  type(eddy_model) :: model
  type(eddy_field) :: field
  integer(int8), allocatable :: stream(:)
  real(real64), target :: u(-1:22, -1:19, -1:14, 3)
  real(real64) :: v(20, 17, 12, 3)
  integer :: i, j, k, c

  do concurrent(i=-1:22, j=-1:19, k=-1:14, c=1:3)
    u(i, j, k, c) = sin(0.2d0*i*c + sin(0.4d0*j) + 0.31d0*k)
  end do
  field = eddy_array(u, halo=[2])
  call fails(eddy_trainer_create(eddy_training(lambda=1d0), trainer=trainer), 'need `spacing`')
  call ok(eddy_trainer_create(eddy_training(bound=bound, seconds_per_call=60d0, steps=4, lambda=1d-3, spacing=0.1d0), &
                              trainer=trainer))
  call fails(eddy_trainer_model(trainer, model), 'no step yet')
  call ok(eddy_trainer_offer(trainer, field, progress))
  call check(progress%steps == 4 .and. progress%stopped /= 0, 'the progress')
  call ok(eddy_trainer_model(trainer, model))
  call ok(eddy_model_save(model, 'fortran.safetensors'))
  call ok(eddy_model_destroy(model))
  call ok(eddy_trainer_destroy(trainer))

  call fails(eddy_model_load('absent.safetensors', model), 'absent.safetensors')
  call ok(eddy_model_load('fortran.safetensors', model))
  call ok(eddy_compressor_create(writer))
  call ok(eddy_compressor_create(reader))
  call ok(eddy_compress(writer, u, bound, stream, halo=[2], model=model, model_apart=.true., model_always=.true.))
  call fails(eddy_decompress(reader, stream, v), 'kept apart')
  call ok(eddy_compressor_add_model(reader, model))
  call ok(eddy_model_destroy(model))
  call ok(eddy_decompress(reader, stream, v))
  call check(all(abs(v - u(1:20, 1:17, 1:12, :)) <= 1d-2), 'the bound')
  call ok(eddy_compressor_destroy(writer))
  call ok(eddy_compressor_destroy(reader))
  deallocate (stream)
end program
