! eddypack: error-bounded compression and checkpoints for simulation fields, in host or GPU memory.
!
! Compile this file with the program's own compiler, and link -leddypack. Each function that can fail returns a
! status: EDDY_OK, or a failure whose cause eddy_last_error() names. eddypack.h documents each call and type, and
! c_eddy_x is eddy_x exactly as C has it.
!
! Generated from fortran/ and eddypack.h by scripts/header.sh. Do not edit.
module eddypack
  use, intrinsic :: iso_c_binding
  implicit none
  private

  integer(c_int32_t), parameter, public :: EDDY_CURRENT_DEVICE = -1
  integer(c_int32_t), parameter, public :: EDDY_NOT_DUE = 0
  integer(c_int32_t), parameter, public :: EDDY_SAVED = 1
  integer(c_int32_t), parameter, public :: EDDY_OUT_OF_TIME = 2
  integer(c_int32_t), parameter, public :: EDDY_F32 = 1
  integer(c_int32_t), parameter, public :: EDDY_F64 = 2
  integer(c_int32_t), parameter, public :: EDDY_C32 = 3
  integer(c_int32_t), parameter, public :: EDDY_C64 = 4
  integer(c_int32_t), parameter, public :: EDDY_I32 = 5
  integer(c_int32_t), parameter, public :: EDDY_I64 = 6
  integer(c_int32_t), parameter, public :: EDDY_C_ORDER = 0
  integer(c_int32_t), parameter, public :: EDDY_FORTRAN_ORDER = 1
  integer(c_int32_t), parameter, public :: EDDY_LOSSLESS = 0
  integer(c_int32_t), parameter, public :: EDDY_ABSOLUTE = 1
  integer(c_int32_t), parameter, public :: EDDY_RELATIVE = 2
  integer(c_int32_t), parameter, public :: EDDY_POINTWISE = 3
  integer(c_int32_t), parameter, public :: EDDY_PSNR = 4
  integer(c_int32_t), parameter, public :: EDDY_SIZE = 5
  integer(c_int32_t), parameter, public :: EDDY_RATIO = 6
  integer(c_int32_t), parameter, public :: EDDY_BALANCED = 0
  integer(c_int32_t), parameter, public :: EDDY_FASTEST = 1
  integer(c_int32_t), parameter, public :: EDDY_BEST = 2
  integer(c_int32_t), parameter, public :: EDDY_ANY_CODEC = 0
  integer(c_int32_t), parameter, public :: EDDY_PREDICTOR = 1
  integer(c_int32_t), parameter, public :: EDDY_INTERPOLATION = 2
  integer(c_int32_t), parameter, public :: EDDY_TRANSFORM = 3
  integer(c_int32_t), parameter, public :: EDDY_DIVERGENCE = 0
  integer(c_int32_t), parameter, public :: EDDY_VORTICITY = 1
  integer(c_int32_t), parameter, public :: EDDY_ENSTROPHY = 2
  integer(c_int32_t), parameter, public :: EDDY_DISSIPATION = 3
  integer(c_int32_t), parameter, public :: EDDY_PRIMITIVE_VARIABLES = 0
  integer(c_int32_t), parameter, public :: EDDY_CONSERVED_VARIABLES = 1
  integer(c_int32_t), parameter, public :: EDDY_PLAIN_VARIABLES = 2
  integer(c_int32_t), parameter, public :: EDDY_RANDOM_CELLS = 0
  integer(c_int32_t), parameter, public :: EDDY_CLUSTERED_CELLS = 1
  integer(c_int32_t), parameter, public :: EDDY_LINES_OF_CELLS = 2
  integer(c_int32_t), parameter, public :: EDDY_STEERED = 0
  integer(c_int32_t), parameter, public :: EDDY_STEERED_UNTRAINED = 1
  integer(c_int32_t), parameter, public :: EDDY_STEERED_FITTED = 2
  integer(c_int32_t), parameter, public :: EDDY_NEAREST_CELL = 3
  integer(c_int32_t), parameter, public :: EDDY_LOCAL_KRIGING = 4
  integer(c_int32_t), parameter, public :: EDDY_GRAPHGPS = 5
  integer(c_int32_t), parameter, public :: EDDY_BASELINE_CNN = 6
  integer(c_int32_t), parameter, public :: EDDY_BASELINE_GAT = 7
  integer(c_int32_t), parameter, public :: EDDY_BASELINE_AUTOENCODER = 8
  integer(c_int32_t), parameter, public :: EDDY_BASELINE_TRANSFORMER = 9
  integer(c_int32_t), parameter, public :: EDDY_SHOCK_AWARE_GAT = 0
  integer(c_int32_t), parameter, public :: EDDY_GAT = 1
  integer(c_int32_t), parameter, public :: EDDY_GCN = 2
  integer(c_int32_t), parameter, public :: EDDY_SAGE = 3
  integer(c_int32_t), parameter, public :: EDDY_MAMBA2 = 0
  integer(c_int32_t), parameter, public :: EDDY_LINEAR_TRANSFORMER = 1
  integer(c_int32_t), parameter, public :: EDDY_EXPHORMER = 2
  integer(c_int32_t), parameter, public :: EDDY_ZERO_GRADIENT = 0
  integer(c_int32_t), parameter, public :: EDDY_PERIODIC = 1
  integer(c_int32_t), parameter, public :: EDDY_REFLECTING = 2
  integer(c_int32_t), parameter, public :: EDDY_REFINER = 0
  integer(c_int32_t), parameter, public :: EDDY_AUTOENCODER = 1
  integer(c_int32_t), parameter, public :: EDDY_OK = 0
  integer(c_int32_t), parameter, public :: EDDY_INVALID_ARGUMENT = 1
  integer(c_int32_t), parameter, public :: EDDY_BUFFER_TOO_SMALL = 2
  integer(c_int32_t), parameter, public :: EDDY_CORRUPT = 3
  integer(c_int32_t), parameter, public :: EDDY_NEWER_FORMAT = 4
  integer(c_int32_t), parameter, public :: EDDY_NO_GPU = 5
  integer(c_int32_t), parameter, public :: EDDY_OUT_OF_MEMORY = 6
  integer(c_int32_t), parameter, public :: EDDY_CUDA_ERROR = 7
  integer(c_int32_t), parameter, public :: EDDY_IO_ERROR = 8
  integer(c_int32_t), parameter, public :: EDDY_INTERNAL_ERROR = 9
  integer(c_int32_t), parameter, public :: EDDY_MPI_ERROR = 10
  integer(c_int32_t), parameter, public :: EDDY_NOT_FOUND = 11
  integer(c_int32_t), parameter, public :: EDDY_BUSY = 12
  integer(c_int32_t), parameter, public :: EDDY_UNPHYSICAL = 13
  integer(c_int32_t), parameter, public :: EDDY_DIVERGED = 14

  type, bind(c), public :: eddy_checkpoint
    type(c_ptr) :: handle = c_null_ptr
  end type

  type, bind(c), public :: eddy_compressor
    type(c_ptr) :: handle = c_null_ptr
  end type

  type, bind(c), public :: eddy_euler
    type(c_ptr) :: handle = c_null_ptr
  end type

  type, bind(c), public :: eddy_godunov
    type(c_ptr) :: handle = c_null_ptr
  end type

  type, bind(c), public :: eddy_model
    type(c_ptr) :: handle = c_null_ptr
  end type

  type, bind(c), public :: eddy_physics
    type(c_ptr) :: handle = c_null_ptr
  end type

  type, bind(c), public :: eddy_reconstructor
    type(c_ptr) :: handle = c_null_ptr
  end type

  type, bind(c), public :: eddy_trainer
    type(c_ptr) :: handle = c_null_ptr
  end type

  type, bind(c), public :: eddy_turbulence
    type(c_ptr) :: handle = c_null_ptr
  end type

  type, bind(c), public :: eddy_checkpoint_settings
    integer(c_size_t) :: size = 64
    integer(c_int64_t) :: every_steps = 0
    real(c_double) :: every_seconds = 0
    real(c_double) :: wall_seconds = 0
    integer(c_int64_t) :: keep = 0
    type(c_ptr) :: overrides = c_null_ptr
    integer(c_int32_t) :: effort = 0
    integer(c_int32_t) :: read_only = 0
    real(c_double) :: train = 0
  end type

  type, bind(c), public :: eddy_execution
    integer(c_size_t) :: size = 32
    type(c_ptr) :: cuda_stream = c_null_ptr
    integer(c_int64_t) :: threads = 0
    integer(c_int64_t) :: scratch_limit = 0
  end type

  type, bind(c), public :: eddy_field
    type(c_ptr) :: data = c_null_ptr
    integer(c_int32_t) :: dtype = 0
    integer(c_int32_t) :: dimensions = 0
    integer(c_int64_t) :: shape(3) = 0
    integer(c_int64_t) :: halo(3) = 0
    integer(c_int64_t) :: strides(3) = 0
    integer(c_int32_t) :: order = EDDY_FORTRAN_ORDER
    integer(c_int32_t) :: components = 0
    integer(c_int64_t) :: component_stride = 0
    type(c_ptr) :: component_data = c_null_ptr
  end type

  type, bind(c), public :: eddy_bound
    integer(c_int32_t) :: kind = 0
    real(c_double) :: value = 0
  end type

  type, bind(c), public :: eddy_variable
    integer(c_size_t) :: size = 128
    integer(c_int64_t) :: global_shape(3) = 0
    integer(c_int64_t) :: start(3) = 0
    type(eddy_bound) :: bound = eddy_bound()
    type(c_ptr) :: fill = c_null_ptr
    real(c_double) :: spacing(3) = 0
    real(c_double) :: origin(3) = 0
  end type

  type, bind(c), public :: eddy_restart_info
    integer(c_size_t) :: size = 40
    integer(c_int64_t) :: step = 0
    real(c_double) :: time = 0
    integer(c_int64_t) :: ranks = 0
    integer(c_int32_t) :: found = 0
    integer(c_int32_t) :: skipped = 0
  end type

  type, bind(c), public :: eddy_variable_info
    integer(c_size_t) :: size = 112
    integer(c_int32_t) :: dtype = 0
    integer(c_int32_t) :: dimensions = 0
    integer(c_int64_t) :: components = 0
    integer(c_int64_t) :: global_shape(3) = 0
    type(eddy_bound) :: bound = eddy_bound()
    real(c_double) :: spacing(3) = 0
    real(c_double) :: origin(3) = 0
  end type

  type, bind(c), public :: eddy_range
    real(c_double) :: min = 0
    real(c_double) :: max = 0
  end type

  type, bind(c), public :: eddy_options
    integer(c_size_t) :: size = 80
    type(eddy_bound) :: bound = eddy_bound()
    integer(c_int32_t) :: effort = 0
    integer(c_int32_t) :: codec = 0
    type(c_ptr) :: fill = c_null_ptr
    type(c_ptr) :: name = c_null_ptr
    type(c_ptr) :: ranges = c_null_ptr
    type(c_ptr) :: model = c_null_ptr
    integer(c_int32_t) :: model_apart = 0
    integer(c_int32_t) :: model_always = 0
    integer(c_int64_t) :: rewritable = 0
  end type

  type, bind(c), public :: eddy_stencil
    integer(c_size_t) :: size = 72
    integer(c_int32_t) :: order = 0
    integer(c_int32_t) :: axes(3) = 0
    logical(c_bool) :: periodic(3) = .false.
    real(c_double) :: spacing(3) = 0
    real(c_double) :: viscosity = 0
    type(c_ptr) :: fill = c_null_ptr
  end type

  type, bind(c), public :: eddy_flow_statistics
    integer(c_int64_t) :: cells = 0
    real(c_double) :: divergence = 0
    real(c_double) :: enstrophy = 0
    real(c_double) :: dissipation = 0
  end type

  type, bind(c), public :: eddy_error_statistics
    integer(c_int64_t) :: cells = 0
    integer(c_int64_t) :: masked = 0
    integer(c_int64_t) :: mismatched = 0
    type(eddy_range) :: range = eddy_range()
    real(c_double) :: max_error = 0
    real(c_double) :: mean_error = 0
    real(c_double) :: mse = 0
    real(c_double) :: psnr = 0
  end type

  type, bind(c), public :: eddy_reconstructor_setup
    integer(c_size_t) :: size = 72
    integer(c_int64_t) :: start(3) = 0
    real(c_double) :: spacing(3) = 0
    real(c_double) :: gamma = 0
    integer(c_int32_t) :: variables = 0
    integer(c_int32_t) :: reserved = 0
  end type

  type, bind(c), public :: eddy_sampling
    integer(c_size_t) :: size = 32
    real(c_double) :: known = 0
    integer(c_int64_t) :: seed = 0
    integer(c_int32_t) :: pattern = 0
    integer(c_int32_t) :: reserved = 0
  end type

  type, bind(c), public :: eddy_reconstruction
    integer(c_size_t) :: size = 56
    integer(c_int32_t) :: method = 0
    integer(c_int32_t) :: passes = 0
    integer(c_int64_t) :: steps = 0
    integer(c_int64_t) :: seed = 0
    real(c_double) :: rate = 0
    integer(c_int32_t) :: local_layer = 0
    integer(c_int32_t) :: global_layer = 0
    integer(c_int32_t) :: reach = 0
    logical(c_bool) :: dense = .false.
    logical(c_bool) :: unmasked = .false.
    logical(c_bool) :: as_released = .false.
    logical(c_bool) :: reserved = .false.
  end type

  type, bind(c), public :: eddy_reconstructor_progress
    integer(c_size_t) :: size = 40
    integer(c_int64_t) :: steps = 0
    integer(c_int64_t) :: snapshots = 0
    real(c_double) :: seconds = 0
    real(c_double) :: loss = 0
  end type

  type, bind(c), public :: eddy_domain
    integer(c_int64_t) :: shape(3) = 0
    real(c_double) :: spacing(3) = 0
    real(c_double) :: gamma = 0
    integer(c_int32_t) :: boundaries(6) = 0
  end type

  type, bind(c), public :: eddy_euler_setup
    integer(c_size_t) :: size = 112
    type(eddy_domain) :: domain = eddy_domain()
    integer(c_int32_t) :: dtype = 0
    logical(c_bool) :: on_gpu = .false.
    real(c_double) :: cfl = 0
    real(c_double) :: step = 0
  end type

  type, bind(c), public :: eddy_turbulence_setup
    integer(c_size_t) :: size = 40
    integer(c_int32_t) :: n = 0
    logical(c_bool) :: forced = .false.
    integer(c_int64_t) :: seed = 0
    real(c_double) :: viscosity = 0
    real(c_double) :: reynolds = 0
  end type

  type, bind(c), public :: eddy_turbulence_statistics
    integer(c_int64_t) :: steps = 0
    real(c_double) :: time = 0
    real(c_double) :: viscosity = 0
    real(c_double) :: energy = 0
    real(c_double) :: u_rms = 0
    real(c_double) :: dissipation = 0
    real(c_double) :: re_lambda = 0
    real(c_double) :: kmax_eta = 0
  end type

  type, bind(c), public :: eddy_info
    integer(c_size_t) :: size = 128
    integer(c_int32_t) :: format_version = 0
    integer(c_int32_t) :: dtype = 0
    integer(c_int32_t) :: dimensions = 0
    integer(c_int32_t) :: components = 0
    integer(c_int64_t) :: shape(3) = 0
    integer(c_int64_t) :: chunk_shape(3) = 0
    integer(c_int32_t) :: order = 0
    logical(c_bool) :: has_fill = .false.
    real(c_double) :: fill = 0
    type(eddy_bound) :: bound = eddy_bound()
    real(c_double) :: max_error = 0
    integer(c_int64_t) :: stream_bytes = 0
    integer(c_int64_t) :: field_bytes = 0
  end type

  type, bind(c), public :: eddy_training
    integer(c_size_t) :: size = 144
    integer(c_int32_t) :: network = 0
    integer(c_int32_t) :: stencil_order = 0
    type(eddy_bound) :: bound = eddy_bound()
    real(c_double) :: time_share = 0
    real(c_double) :: seconds_per_call = 0
    real(c_double) :: lambda = 0
    real(c_double) :: beta = 0
    real(c_double) :: spacing(3) = 0
    integer(c_int32_t) :: reversed_axes = 0
    integer(c_int32_t) :: compressible = 0
    integer(c_int64_t) :: steps = 0
    real(c_double) :: rate = 0
    integer(c_int64_t) :: crop = 0
    integer(c_int64_t) :: seed = 0
    integer(c_int64_t) :: memory_limit = 0
    type(c_ptr) :: fill = c_null_ptr
  end type

  type, bind(c), public :: eddy_training_progress
    integer(c_size_t) :: size = 48
    integer(c_int64_t) :: steps = 0
    real(c_double) :: relative_loss = 0
    real(c_double) :: seconds = 0
    integer(c_int64_t) :: peak_bytes = 0
    integer(c_int64_t) :: stopped = 0
  end type

  public :: c_eddy_checkpoint_open
  public :: c_eddy_checkpoint_open_mpi
  public :: c_eddy_checkpoint_close, eddy_checkpoint_close
  public :: c_eddy_checkpoint_register
  public :: c_eddy_checkpoint_unregister_all, eddy_checkpoint_unregister_all
  public :: c_eddy_checkpoint_step
  public :: c_eddy_checkpoint_due
  public :: c_eddy_checkpoint_request, eddy_checkpoint_request
  public :: c_eddy_checkpoint_wait, eddy_checkpoint_wait
  public :: c_eddy_checkpoint_set_stream, eddy_checkpoint_set_stream
  public :: c_eddy_checkpoint_restart
  public :: c_eddy_checkpoint_set_real, eddy_checkpoint_set_real
  public :: c_eddy_checkpoint_set_integer, eddy_checkpoint_set_integer
  public :: c_eddy_checkpoint_set_text, eddy_checkpoint_set_text
  public :: c_eddy_checkpoint_set_bytes
  public :: c_eddy_checkpoint_get_real, eddy_checkpoint_get_real
  public :: c_eddy_checkpoint_get_integer, eddy_checkpoint_get_integer
  public :: c_eddy_checkpoint_get_text
  public :: c_eddy_checkpoint_get_bytes
  public :: c_eddy_checkpoint_variable_info, eddy_checkpoint_variable_info
  public :: c_eddy_compressor_create
  public :: c_eddy_compressor_destroy, eddy_compressor_destroy
  public :: c_eddy_compressor_set_stream, eddy_compressor_set_stream
  public :: c_eddy_compressor_add_model, eddy_compressor_add_model
  public :: c_eddy_max_stream_bytes, eddy_max_stream_bytes
  public :: c_eddy_compress
  public :: c_eddy_decompress
  public :: c_eddy_decompress_region
  public :: c_eddy_preview
  public :: c_eddy_verify
  public :: c_eddy_find_ranges, eddy_find_ranges
  public :: c_eddy_device_count, eddy_device_count
  public :: c_eddy_device_allocate, eddy_device_allocate
  public :: c_eddy_device_free, eddy_device_free
  public :: c_eddy_copy, eddy_copy
  public :: c_eddy_model_load, eddy_model_load
  public :: c_eddy_model_save, eddy_model_save
  public :: c_eddy_model_destroy, eddy_model_destroy
  public :: c_eddy_physics_create, eddy_physics_create
  public :: c_eddy_physics_destroy, eddy_physics_destroy
  public :: c_eddy_derive, eddy_derive
  public :: c_eddy_measure_flow, eddy_measure_flow
  public :: c_eddy_compare, eddy_compare
  public :: c_eddy_reconstructor_create, eddy_reconstructor_create
  public :: c_eddy_reconstructor_create_mpi, eddy_reconstructor_create_mpi
  public :: c_eddy_reconstructor_destroy, eddy_reconstructor_destroy
  public :: c_eddy_sample, eddy_sample
  public :: c_eddy_reconstruct, eddy_reconstruct
  public :: c_eddy_reconstructor_train, eddy_reconstructor_train
  public :: c_eddy_reconstructor_load_model, eddy_reconstructor_load_model
  public :: c_eddy_reconstructor_save_model, eddy_reconstructor_save_model
  public :: c_eddy_saved_list, eddy_saved_list
  public :: c_eddy_saved_manifest, eddy_saved_manifest
  public :: c_eddy_saved_bytes, eddy_saved_bytes
  public :: c_eddy_saved_read, eddy_saved_read
  public :: c_eddy_euler_create, eddy_euler_create
  public :: c_eddy_euler_create_mpi, eddy_euler_create_mpi
  public :: c_eddy_euler_destroy, eddy_euler_destroy
  public :: c_eddy_euler_region
  public :: c_eddy_euler_set_case, eddy_euler_set_case
  public :: c_eddy_euler_set_octants, eddy_euler_set_octants
  public :: c_eddy_euler_set_primitive, eddy_euler_set_primitive
  public :: c_eddy_euler_restore, eddy_euler_restore
  public :: c_eddy_euler_step, eddy_euler_step
  public :: c_eddy_euler_advance, eddy_euler_advance
  public :: c_eddy_euler_clock, eddy_euler_clock
  public :: c_eddy_euler_conserved, eddy_euler_conserved
  public :: c_eddy_euler_primitive, eddy_euler_primitive
  public :: c_eddy_godunov_create, eddy_godunov_create
  public :: c_eddy_godunov_destroy, eddy_godunov_destroy
  public :: c_eddy_godunov_residuals, eddy_godunov_residuals
  public :: c_eddy_godunov_gradients, eddy_godunov_gradients
  public :: c_eddy_turbulence_create, eddy_turbulence_create
  public :: c_eddy_turbulence_create_from, eddy_turbulence_create_from
  public :: c_eddy_turbulence_destroy, eddy_turbulence_destroy
  public :: c_eddy_turbulence_step, eddy_turbulence_step
  public :: c_eddy_turbulence_advance, eddy_turbulence_advance
  public :: c_eddy_turbulence_velocity, eddy_turbulence_velocity
  public :: c_eddy_turbulence_measure, eddy_turbulence_measure
  public :: c_eddy_turbulence_spectrum, eddy_turbulence_spectrum
  public :: c_eddy_last_error, eddy_last_error
  public :: c_eddy_refuse, eddy_refuse
  public :: c_eddy_version, eddy_version
  public :: c_eddy_read_info
  public :: c_eddy_read_component_info
  public :: c_eddy_trainer_create, eddy_trainer_create
  public :: c_eddy_trainer_create_mpi, eddy_trainer_create_mpi
  public :: c_eddy_trainer_destroy, eddy_trainer_destroy
  public :: c_eddy_trainer_offer, eddy_trainer_offer
  public :: c_eddy_trainer_model, eddy_trainer_model
  public :: c_eddy_trainer_save, eddy_trainer_save
  public :: c_eddy_trainer_resume, eddy_trainer_resume

  interface
    function c_eddy_checkpoint_open(directory, settings, execution, checkpoint) bind(c, name='eddy_checkpoint_open')
      import
      type(c_ptr), value :: directory
      type(c_ptr), value :: settings
      type(c_ptr), value :: execution
      type(c_ptr), value :: checkpoint
      integer(c_int) :: c_eddy_checkpoint_open
    end function
    function c_eddy_checkpoint_open_mpi(communicator, directory, settings, execution, checkpoint) bind(c,&
        & name='eddy_checkpoint_open_mpi')
      import
      integer(c_int32_t), value :: communicator
      type(c_ptr), value :: directory
      type(c_ptr), value :: settings
      type(c_ptr), value :: execution
      type(c_ptr), value :: checkpoint
      integer(c_int) :: c_eddy_checkpoint_open_mpi
    end function
    function c_eddy_checkpoint_close(checkpoint) bind(c, name='eddy_checkpoint_close')
      import
      type(c_ptr), value :: checkpoint
      integer(c_int) :: c_eddy_checkpoint_close
    end function
    function c_eddy_checkpoint_register(checkpoint, name, field, variable) bind(c, name='eddy_checkpoint_register')
      import
      type(c_ptr), value :: checkpoint
      type(c_ptr), value :: name
      type(c_ptr), value :: field
      type(c_ptr), value :: variable
      integer(c_int) :: c_eddy_checkpoint_register
    end function
    function c_eddy_checkpoint_unregister_all(checkpoint) bind(c, name='eddy_checkpoint_unregister_all')
      import
      type(c_ptr), value :: checkpoint
      integer(c_int) :: c_eddy_checkpoint_unregister_all
    end function
    function c_eddy_checkpoint_step(checkpoint, step, time, fields, count, action) bind(c, name='eddy_checkpoint_step')
      import
      type(c_ptr), value :: checkpoint
      integer(c_int64_t), value :: step
      real(c_double), value :: time
      type(c_ptr), value :: fields
      integer(c_int64_t), value :: count
      type(c_ptr), value :: action
      integer(c_int) :: c_eddy_checkpoint_step
    end function
    function c_eddy_checkpoint_due(checkpoint, step, due) bind(c, name='eddy_checkpoint_due')
      import
      type(c_ptr), value :: checkpoint
      integer(c_int64_t), value :: step
      type(c_ptr), value :: due
      integer(c_int) :: c_eddy_checkpoint_due
    end function
    function c_eddy_checkpoint_request(checkpoint) bind(c, name='eddy_checkpoint_request')
      import
      type(c_ptr), value :: checkpoint
      integer(c_int) :: c_eddy_checkpoint_request
    end function
    function c_eddy_checkpoint_wait(checkpoint) bind(c, name='eddy_checkpoint_wait')
      import
      type(c_ptr), value :: checkpoint
      integer(c_int) :: c_eddy_checkpoint_wait
    end function
    function c_eddy_checkpoint_set_stream(checkpoint, cuda_stream) bind(c, name='eddy_checkpoint_set_stream')
      import
      type(c_ptr), value :: checkpoint
      type(c_ptr), value :: cuda_stream
      integer(c_int) :: c_eddy_checkpoint_set_stream
    end function
    function c_eddy_checkpoint_restart(checkpoint, name, fields, count, info) bind(c, name='eddy_checkpoint_restart')
      import
      type(c_ptr), value :: checkpoint
      type(c_ptr), value :: name
      type(c_ptr), value :: fields
      integer(c_int64_t), value :: count
      type(c_ptr), value :: info
      integer(c_int) :: c_eddy_checkpoint_restart
    end function
    function c_eddy_checkpoint_set_real(checkpoint, name, value) bind(c, name='eddy_checkpoint_set_real')
      import
      type(c_ptr), value :: checkpoint
      type(c_ptr), value :: name
      real(c_double), value :: value
      integer(c_int) :: c_eddy_checkpoint_set_real
    end function
    function c_eddy_checkpoint_set_integer(checkpoint, name, value) bind(c, name='eddy_checkpoint_set_integer')
      import
      type(c_ptr), value :: checkpoint
      type(c_ptr), value :: name
      integer(c_int64_t), value :: value
      integer(c_int) :: c_eddy_checkpoint_set_integer
    end function
    function c_eddy_checkpoint_set_text(checkpoint, name, value) bind(c, name='eddy_checkpoint_set_text')
      import
      type(c_ptr), value :: checkpoint
      type(c_ptr), value :: name
      type(c_ptr), value :: value
      integer(c_int) :: c_eddy_checkpoint_set_text
    end function
    function c_eddy_checkpoint_set_bytes(checkpoint, name, data, bytes) bind(c, name='eddy_checkpoint_set_bytes')
      import
      type(c_ptr), value :: checkpoint
      type(c_ptr), value :: name
      type(c_ptr), value :: data
      integer(c_size_t), value :: bytes
      integer(c_int) :: c_eddy_checkpoint_set_bytes
    end function
    function c_eddy_checkpoint_get_real(checkpoint, name, value) bind(c, name='eddy_checkpoint_get_real')
      import
      type(c_ptr), value :: checkpoint
      type(c_ptr), value :: name
      type(c_ptr), value :: value
      integer(c_int) :: c_eddy_checkpoint_get_real
    end function
    function c_eddy_checkpoint_get_integer(checkpoint, name, value) bind(c, name='eddy_checkpoint_get_integer')
      import
      type(c_ptr), value :: checkpoint
      type(c_ptr), value :: name
      type(c_ptr), value :: value
      integer(c_int) :: c_eddy_checkpoint_get_integer
    end function
    function c_eddy_checkpoint_get_text(checkpoint, name, text, capacity, bytes) bind(c,&
        & name='eddy_checkpoint_get_text')
      import
      type(c_ptr), value :: checkpoint
      type(c_ptr), value :: name
      type(c_ptr), value :: text
      integer(c_size_t), value :: capacity
      type(c_ptr), value :: bytes
      integer(c_int) :: c_eddy_checkpoint_get_text
    end function
    function c_eddy_checkpoint_get_bytes(checkpoint, name, rank, data, capacity, bytes) bind(c,&
        & name='eddy_checkpoint_get_bytes')
      import
      type(c_ptr), value :: checkpoint
      type(c_ptr), value :: name
      integer(c_int64_t), value :: rank
      type(c_ptr), value :: data
      integer(c_size_t), value :: capacity
      type(c_ptr), value :: bytes
      integer(c_int) :: c_eddy_checkpoint_get_bytes
    end function
    function c_eddy_checkpoint_variable_info(checkpoint, name, info) bind(c, name='eddy_checkpoint_variable_info')
      import
      type(c_ptr), value :: checkpoint
      type(c_ptr), value :: name
      type(c_ptr), value :: info
      integer(c_int) :: c_eddy_checkpoint_variable_info
    end function
    function c_eddy_compressor_create(execution, compressor) bind(c, name='eddy_compressor_create')
      import
      type(c_ptr), value :: execution
      type(c_ptr), value :: compressor
      integer(c_int) :: c_eddy_compressor_create
    end function
    function c_eddy_compressor_destroy(compressor) bind(c, name='eddy_compressor_destroy')
      import
      type(c_ptr), value :: compressor
      integer(c_int) :: c_eddy_compressor_destroy
    end function
    function c_eddy_compressor_set_stream(compressor, cuda_stream) bind(c, name='eddy_compressor_set_stream')
      import
      type(c_ptr), value :: compressor
      type(c_ptr), value :: cuda_stream
      integer(c_int) :: c_eddy_compressor_set_stream
    end function
    function c_eddy_compressor_add_model(compressor, model) bind(c, name='eddy_compressor_add_model')
      import
      type(c_ptr), value :: compressor
      type(c_ptr), value :: model
      integer(c_int) :: c_eddy_compressor_add_model
    end function
    function c_eddy_max_stream_bytes(field, capacity) bind(c, name='eddy_max_stream_bytes')
      import
      type(c_ptr), value :: field
      type(c_ptr), value :: capacity
      integer(c_int) :: c_eddy_max_stream_bytes
    end function
    function c_eddy_compress(compressor, field, options, stream, capacity, bytes) bind(c, name='eddy_compress')
      import
      type(c_ptr), value :: compressor
      type(c_ptr), value :: field
      type(c_ptr), value :: options
      type(c_ptr), value :: stream
      integer(c_size_t), value :: capacity
      type(c_ptr), value :: bytes
      integer(c_int) :: c_eddy_compress
    end function
    function c_eddy_decompress(compressor, stream, bytes, field) bind(c, name='eddy_decompress')
      import
      type(c_ptr), value :: compressor
      type(c_ptr), value :: stream
      integer(c_size_t), value :: bytes
      type(c_ptr), value :: field
      integer(c_int) :: c_eddy_decompress
    end function
    function c_eddy_decompress_region(compressor, stream, bytes, start, field) bind(c, name='eddy_decompress_region')
      import
      type(c_ptr), value :: compressor
      type(c_ptr), value :: stream
      integer(c_size_t), value :: bytes
      type(c_ptr), value :: start
      type(c_ptr), value :: field
      integer(c_int) :: c_eddy_decompress_region
    end function
    function c_eddy_preview(compressor, stream, bytes, factor, field) bind(c, name='eddy_preview')
      import
      type(c_ptr), value :: compressor
      type(c_ptr), value :: stream
      integer(c_size_t), value :: bytes
      integer(c_int32_t), value :: factor
      type(c_ptr), value :: field
      integer(c_int) :: c_eddy_preview
    end function
    function c_eddy_verify(compressor, stream, bytes) bind(c, name='eddy_verify')
      import
      type(c_ptr), value :: compressor
      type(c_ptr), value :: stream
      integer(c_size_t), value :: bytes
      integer(c_int) :: c_eddy_verify
    end function
    function c_eddy_find_ranges(compressor, field, fill, ranges) bind(c, name='eddy_find_ranges')
      import
      type(c_ptr), value :: compressor
      type(c_ptr), value :: field
      type(c_ptr), value :: fill
      type(c_ptr), value :: ranges
      integer(c_int) :: c_eddy_find_ranges
    end function
    function c_eddy_device_count(count) bind(c, name='eddy_device_count')
      import
      type(c_ptr), value :: count
      integer(c_int) :: c_eddy_device_count
    end function
    function c_eddy_device_allocate(device, bytes, pointer) bind(c, name='eddy_device_allocate')
      import
      integer(c_int32_t), value :: device
      integer(c_size_t), value :: bytes
      type(c_ptr), value :: pointer
      integer(c_int) :: c_eddy_device_allocate
    end function
    function c_eddy_device_free(pointer) bind(c, name='eddy_device_free')
      import
      type(c_ptr), value :: pointer
      integer(c_int) :: c_eddy_device_free
    end function
    function c_eddy_copy(to, from, bytes, cuda_stream) bind(c, name='eddy_copy')
      import
      type(c_ptr), value :: to
      type(c_ptr), value :: from
      integer(c_size_t), value :: bytes
      type(c_ptr), value :: cuda_stream
      integer(c_int) :: c_eddy_copy
    end function
    function c_eddy_model_load(path, model) bind(c, name='eddy_model_load')
      import
      type(c_ptr), value :: path
      type(c_ptr), value :: model
      integer(c_int) :: c_eddy_model_load
    end function
    function c_eddy_model_save(model, path) bind(c, name='eddy_model_save')
      import
      type(c_ptr), value :: model
      type(c_ptr), value :: path
      integer(c_int) :: c_eddy_model_save
    end function
    function c_eddy_model_destroy(model) bind(c, name='eddy_model_destroy')
      import
      type(c_ptr), value :: model
      integer(c_int) :: c_eddy_model_destroy
    end function
    function c_eddy_physics_create(execution, physics) bind(c, name='eddy_physics_create')
      import
      type(c_ptr), value :: execution
      type(c_ptr), value :: physics
      integer(c_int) :: c_eddy_physics_create
    end function
    function c_eddy_physics_destroy(physics) bind(c, name='eddy_physics_destroy')
      import
      type(c_ptr), value :: physics
      integer(c_int) :: c_eddy_physics_destroy
    end function
    function c_eddy_derive(physics, quantity, velocity, stencil, derived) bind(c, name='eddy_derive')
      import
      type(c_ptr), value :: physics
      integer(c_int32_t), value :: quantity
      type(c_ptr), value :: velocity
      type(c_ptr), value :: stencil
      type(c_ptr), value :: derived
      integer(c_int) :: c_eddy_derive
    end function
    function c_eddy_measure_flow(physics, velocity, stencil, statistics) bind(c, name='eddy_measure_flow')
      import
      type(c_ptr), value :: physics
      type(c_ptr), value :: velocity
      type(c_ptr), value :: stencil
      type(c_ptr), value :: statistics
      integer(c_int) :: c_eddy_measure_flow
    end function
    function c_eddy_compare(physics, original, decoded, fill, errors) bind(c, name='eddy_compare')
      import
      type(c_ptr), value :: physics
      type(c_ptr), value :: original
      type(c_ptr), value :: decoded
      type(c_ptr), value :: fill
      type(c_ptr), value :: errors
      integer(c_int) :: c_eddy_compare
    end function
    function c_eddy_reconstructor_create(setup, execution, reconstructor) bind(c, name='eddy_reconstructor_create')
      import
      type(c_ptr), value :: setup
      type(c_ptr), value :: execution
      type(c_ptr), value :: reconstructor
      integer(c_int) :: c_eddy_reconstructor_create
    end function
    function c_eddy_reconstructor_create_mpi(communicator, setup, execution, reconstructor) bind(c,&
        & name='eddy_reconstructor_create_mpi')
      import
      integer(c_int32_t), value :: communicator
      type(c_ptr), value :: setup
      type(c_ptr), value :: execution
      type(c_ptr), value :: reconstructor
      integer(c_int) :: c_eddy_reconstructor_create_mpi
    end function
    function c_eddy_reconstructor_destroy(reconstructor) bind(c, name='eddy_reconstructor_destroy')
      import
      type(c_ptr), value :: reconstructor
      integer(c_int) :: c_eddy_reconstructor_destroy
    end function
    function c_eddy_sample(reconstructor, full, sparse, sampling) bind(c, name='eddy_sample')
      import
      type(c_ptr), value :: reconstructor
      type(c_ptr), value :: full
      type(c_ptr), value :: sparse
      type(c_ptr), value :: sampling
      integer(c_int) :: c_eddy_sample
    end function
    function c_eddy_reconstruct(reconstructor, field, later, dt, how, uncertainty) bind(c, name='eddy_reconstruct')
      import
      type(c_ptr), value :: reconstructor
      type(c_ptr), value :: field
      type(c_ptr), value :: later
      real(c_double), value :: dt
      type(c_ptr), value :: how
      type(c_ptr), value :: uncertainty
      integer(c_int) :: c_eddy_reconstruct
    end function
    function c_eddy_reconstructor_train(reconstructor, field, later, dt, sampling, seconds, progress) bind(c,&
        & name='eddy_reconstructor_train')
      import
      type(c_ptr), value :: reconstructor
      type(c_ptr), value :: field
      type(c_ptr), value :: later
      real(c_double), value :: dt
      type(c_ptr), value :: sampling
      real(c_double), value :: seconds
      type(c_ptr), value :: progress
      integer(c_int) :: c_eddy_reconstructor_train
    end function
    function c_eddy_reconstructor_load_model(reconstructor, path) bind(c, name='eddy_reconstructor_load_model')
      import
      type(c_ptr), value :: reconstructor
      type(c_ptr), value :: path
      integer(c_int) :: c_eddy_reconstructor_load_model
    end function
    function c_eddy_reconstructor_save_model(reconstructor, path) bind(c, name='eddy_reconstructor_save_model')
      import
      type(c_ptr), value :: reconstructor
      type(c_ptr), value :: path
      integer(c_int) :: c_eddy_reconstructor_save_model
    end function
    function c_eddy_saved_list(path, json, capacity, bytes) bind(c, name='eddy_saved_list')
      import
      type(c_ptr), value :: path
      type(c_ptr), value :: json
      integer(c_size_t), value :: capacity
      type(c_ptr), value :: bytes
      integer(c_int) :: c_eddy_saved_list
    end function
    function c_eddy_saved_manifest(path, json, capacity, bytes) bind(c, name='eddy_saved_manifest')
      import
      type(c_ptr), value :: path
      type(c_ptr), value :: json
      integer(c_size_t), value :: capacity
      type(c_ptr), value :: bytes
      integer(c_int) :: c_eddy_saved_manifest
    end function
    function c_eddy_saved_bytes(path, name, rank, data, capacity, bytes) bind(c, name='eddy_saved_bytes')
      import
      type(c_ptr), value :: path
      type(c_ptr), value :: name
      integer(c_int64_t), value :: rank
      type(c_ptr), value :: data
      integer(c_size_t), value :: capacity
      type(c_ptr), value :: bytes
      integer(c_int) :: c_eddy_saved_bytes
    end function
    function c_eddy_saved_read(path, name, start, field, execution) bind(c, name='eddy_saved_read')
      import
      type(c_ptr), value :: path
      type(c_ptr), value :: name
      type(c_ptr), value :: start
      type(c_ptr), value :: field
      type(c_ptr), value :: execution
      integer(c_int) :: c_eddy_saved_read
    end function
    function c_eddy_euler_create(setup, execution, solver) bind(c, name='eddy_euler_create')
      import
      type(c_ptr), value :: setup
      type(c_ptr), value :: execution
      type(c_ptr), value :: solver
      integer(c_int) :: c_eddy_euler_create
    end function
    function c_eddy_euler_create_mpi(communicator, setup, execution, solver) bind(c, name='eddy_euler_create_mpi')
      import
      integer(c_int32_t), value :: communicator
      type(c_ptr), value :: setup
      type(c_ptr), value :: execution
      type(c_ptr), value :: solver
      integer(c_int) :: c_eddy_euler_create_mpi
    end function
    function c_eddy_euler_destroy(solver) bind(c, name='eddy_euler_destroy')
      import
      type(c_ptr), value :: solver
      integer(c_int) :: c_eddy_euler_destroy
    end function
    function c_eddy_euler_region(solver, start, shape) bind(c, name='eddy_euler_region')
      import
      type(c_ptr), value :: solver
      type(c_ptr), value :: start
      type(c_ptr), value :: shape
      integer(c_int) :: c_eddy_euler_region
    end function
    function c_eddy_euler_set_case(solver, number) bind(c, name='eddy_euler_set_case')
      import
      type(c_ptr), value :: solver
      integer(c_int32_t), value :: number
      integer(c_int) :: c_eddy_euler_set_case
    end function
    function c_eddy_euler_set_octants(solver, octants) bind(c, name='eddy_euler_set_octants')
      import
      type(c_ptr), value :: solver
      type(c_ptr), value :: octants
      integer(c_int) :: c_eddy_euler_set_octants
    end function
    function c_eddy_euler_set_primitive(solver, primitive) bind(c, name='eddy_euler_set_primitive')
      import
      type(c_ptr), value :: solver
      type(c_ptr), value :: primitive
      integer(c_int) :: c_eddy_euler_set_primitive
    end function
    function c_eddy_euler_restore(solver, conserved, steps, time) bind(c, name='eddy_euler_restore')
      import
      type(c_ptr), value :: solver
      type(c_ptr), value :: conserved
      integer(c_int64_t), value :: steps
      real(c_double), value :: time
      integer(c_int) :: c_eddy_euler_restore
    end function
    function c_eddy_euler_step(solver) bind(c, name='eddy_euler_step')
      import
      type(c_ptr), value :: solver
      integer(c_int) :: c_eddy_euler_step
    end function
    function c_eddy_euler_advance(solver, time) bind(c, name='eddy_euler_advance')
      import
      type(c_ptr), value :: solver
      real(c_double), value :: time
      integer(c_int) :: c_eddy_euler_advance
    end function
    function c_eddy_euler_clock(solver, steps, time) bind(c, name='eddy_euler_clock')
      import
      type(c_ptr), value :: solver
      type(c_ptr), value :: steps
      type(c_ptr), value :: time
      integer(c_int) :: c_eddy_euler_clock
    end function
    function c_eddy_euler_conserved(solver, field) bind(c, name='eddy_euler_conserved')
      import
      type(c_ptr), value :: solver
      type(c_ptr), value :: field
      integer(c_int) :: c_eddy_euler_conserved
    end function
    function c_eddy_euler_primitive(solver, field) bind(c, name='eddy_euler_primitive')
      import
      type(c_ptr), value :: solver
      type(c_ptr), value :: field
      integer(c_int) :: c_eddy_euler_primitive
    end function
    function c_eddy_godunov_create(domain, step, execution, godunov) bind(c, name='eddy_godunov_create')
      import
      type(c_ptr), value :: domain
      real(c_double), value :: step
      type(c_ptr), value :: execution
      type(c_ptr), value :: godunov
      integer(c_int) :: c_eddy_godunov_create
    end function
    function c_eddy_godunov_destroy(godunov) bind(c, name='eddy_godunov_destroy')
      import
      type(c_ptr), value :: godunov
      integer(c_int) :: c_eddy_godunov_destroy
    end function
    function c_eddy_godunov_residuals(godunov, levels, count, residuals) bind(c, name='eddy_godunov_residuals')
      import
      type(c_ptr), value :: godunov
      type(c_ptr), value :: levels
      integer(c_int32_t), value :: count
      type(c_ptr), value :: residuals
      integer(c_int) :: c_eddy_godunov_residuals
    end function
    function c_eddy_godunov_gradients(godunov, levels, count, weights, gradients) bind(c, name='eddy_godunov_gradients')
      import
      type(c_ptr), value :: godunov
      type(c_ptr), value :: levels
      integer(c_int32_t), value :: count
      type(c_ptr), value :: weights
      type(c_ptr), value :: gradients
      integer(c_int) :: c_eddy_godunov_gradients
    end function
    function c_eddy_turbulence_create(setup, execution, solver) bind(c, name='eddy_turbulence_create')
      import
      type(c_ptr), value :: setup
      type(c_ptr), value :: execution
      type(c_ptr), value :: solver
      integer(c_int) :: c_eddy_turbulence_create
    end function
    function c_eddy_turbulence_create_from(setup, velocity, execution, solver) bind(c,&
        & name='eddy_turbulence_create_from')
      import
      type(c_ptr), value :: setup
      type(c_ptr), value :: velocity
      type(c_ptr), value :: execution
      type(c_ptr), value :: solver
      integer(c_int) :: c_eddy_turbulence_create_from
    end function
    function c_eddy_turbulence_destroy(solver) bind(c, name='eddy_turbulence_destroy')
      import
      type(c_ptr), value :: solver
      integer(c_int) :: c_eddy_turbulence_destroy
    end function
    function c_eddy_turbulence_step(solver) bind(c, name='eddy_turbulence_step')
      import
      type(c_ptr), value :: solver
      integer(c_int) :: c_eddy_turbulence_step
    end function
    function c_eddy_turbulence_advance(solver, time) bind(c, name='eddy_turbulence_advance')
      import
      type(c_ptr), value :: solver
      real(c_double), value :: time
      integer(c_int) :: c_eddy_turbulence_advance
    end function
    function c_eddy_turbulence_velocity(solver, field) bind(c, name='eddy_turbulence_velocity')
      import
      type(c_ptr), value :: solver
      type(c_ptr), value :: field
      integer(c_int) :: c_eddy_turbulence_velocity
    end function
    function c_eddy_turbulence_measure(solver, statistics) bind(c, name='eddy_turbulence_measure')
      import
      type(c_ptr), value :: solver
      type(c_ptr), value :: statistics
      integer(c_int) :: c_eddy_turbulence_measure
    end function
    function c_eddy_turbulence_spectrum(solver, energies, shells) bind(c, name='eddy_turbulence_spectrum')
      import
      type(c_ptr), value :: solver
      type(c_ptr), value :: energies
      integer(c_int64_t), value :: shells
      integer(c_int) :: c_eddy_turbulence_spectrum
    end function
    function c_eddy_last_error() bind(c, name='eddy_last_error')
      import
      type(c_ptr) :: c_eddy_last_error
    end function
    function c_eddy_refuse(message) bind(c, name='eddy_refuse')
      import
      type(c_ptr), value :: message
      integer(c_int) :: c_eddy_refuse
    end function
    function c_eddy_version() bind(c, name='eddy_version')
      import
      type(c_ptr) :: c_eddy_version
    end function
    function c_eddy_read_info(stream, bytes, info) bind(c, name='eddy_read_info')
      import
      type(c_ptr), value :: stream
      integer(c_size_t), value :: bytes
      type(c_ptr), value :: info
      integer(c_int) :: c_eddy_read_info
    end function
    function c_eddy_read_component_info(stream, bytes, component, range, max_error) bind(c,&
        & name='eddy_read_component_info')
      import
      type(c_ptr), value :: stream
      integer(c_size_t), value :: bytes
      integer(c_int32_t), value :: component
      type(c_ptr), value :: range
      type(c_ptr), value :: max_error
      integer(c_int) :: c_eddy_read_component_info
    end function
    function c_eddy_trainer_create(training, execution, trainer) bind(c, name='eddy_trainer_create')
      import
      type(c_ptr), value :: training
      type(c_ptr), value :: execution
      type(c_ptr), value :: trainer
      integer(c_int) :: c_eddy_trainer_create
    end function
    function c_eddy_trainer_create_mpi(communicator, training, execution, trainer) bind(c,&
        & name='eddy_trainer_create_mpi')
      import
      integer(c_int32_t), value :: communicator
      type(c_ptr), value :: training
      type(c_ptr), value :: execution
      type(c_ptr), value :: trainer
      integer(c_int) :: c_eddy_trainer_create_mpi
    end function
    function c_eddy_trainer_destroy(trainer) bind(c, name='eddy_trainer_destroy')
      import
      type(c_ptr), value :: trainer
      integer(c_int) :: c_eddy_trainer_destroy
    end function
    function c_eddy_trainer_offer(trainer, field, progress) bind(c, name='eddy_trainer_offer')
      import
      type(c_ptr), value :: trainer
      type(c_ptr), value :: field
      type(c_ptr), value :: progress
      integer(c_int) :: c_eddy_trainer_offer
    end function
    function c_eddy_trainer_model(trainer, model) bind(c, name='eddy_trainer_model')
      import
      type(c_ptr), value :: trainer
      type(c_ptr), value :: model
      integer(c_int) :: c_eddy_trainer_model
    end function
    function c_eddy_trainer_save(trainer, path) bind(c, name='eddy_trainer_save')
      import
      type(c_ptr), value :: trainer
      type(c_ptr), value :: path
      integer(c_int) :: c_eddy_trainer_save
    end function
    function c_eddy_trainer_resume(trainer, path) bind(c, name='eddy_trainer_resume')
      import
      type(c_ptr), value :: trainer
      type(c_ptr), value :: path
      integer(c_int) :: c_eddy_trainer_resume
    end function
  end interface

  public :: eddy_compressor_create, eddy_read_info, eddy_read_component_info, eddy_verify, eddy_euler_region
  public :: eddy_array
  interface eddy_array
    module procedure array_f32_1d, array_f32_2d, array_f32_3d, array_f32_4d
    module procedure array_f64_1d, array_f64_2d, array_f64_3d, array_f64_4d
    module procedure array_c32_1d, array_c32_2d, array_c32_3d, array_c32_4d
    module procedure array_c64_1d, array_c64_2d, array_c64_3d, array_c64_4d
    module procedure array_i32_1d, array_i32_2d, array_i32_3d, array_i32_4d
    module procedure array_i64_1d, array_i64_2d, array_i64_3d, array_i64_4d
  end interface
  public :: eddy_compress
  interface eddy_compress
    module procedure compress_field
    module procedure compress_f32_1d, compress_f32_2d, compress_f32_3d, compress_f32_4d
    module procedure compress_f64_1d, compress_f64_2d, compress_f64_3d, compress_f64_4d
  end interface
  public :: eddy_decompress
  interface eddy_decompress
    module procedure decompress_field
    module procedure decompress_f32_1d, decompress_f32_2d, decompress_f32_3d, decompress_f32_4d
    module procedure decompress_f64_1d, decompress_f64_2d, decompress_f64_3d, decompress_f64_4d
  end interface

  ! The MPI standard declares mpi_f08's communicator just so, which makes this the same type without a use of MPI.
  type, bind(c) :: MPI_Comm
    integer(c_int) :: MPI_VAL
  end type

  public :: eddy_checkpoint_open, eddy_checkpoint_register, eddy_checkpoint_restart, eddy_checkpoint_step
  public :: eddy_checkpoint_due, eddy_checkpoint_set, eddy_checkpoint_get
  public :: eddy_checkpoint_set_bytes, eddy_checkpoint_get_bytes, eddy_checkpoint_get_text
  interface eddy_checkpoint_open
    module procedure open_with_handle, open_with_f08
  end interface
  interface eddy_checkpoint_step
    module procedure step_i32, step_i64
  end interface
  interface eddy_checkpoint_due
    module procedure due_i32, due_i64
  end interface
  interface eddy_checkpoint_set
    module procedure eddy_checkpoint_set_real, set_f32, eddy_checkpoint_set_integer, set_i32, set_text
  end interface
  interface eddy_checkpoint_get
    module procedure get_f64, get_f32, get_i64, get_i32, eddy_checkpoint_get_text
  end interface

contains

  ! `corners` holds the addresses of the first element and of its neighbour along each axis. Only addresses are
  ! taken, so the array may be on a GPU.
  function describe_corners(dtype, value_bytes, extents, corners, field, halo, component_axis) result(outcome)
    integer, intent(in) :: dtype, value_bytes
    integer(c_int64_t), intent(in) :: extents(:)
    type(c_ptr), intent(in) :: corners(0:)
    type(eddy_field), intent(out) :: field
    integer, intent(in), optional :: halo(:), component_axis
    integer :: outcome, axis, components, n
    integer(c_int64_t) :: strides(size(extents))
    logical :: spatial(size(extents))
    components = merge(4, 0, size(extents) == 4)
    if (present(component_axis)) components = component_axis
    do axis = 1, size(extents)
      strides(axis) = transfer(corners(axis), 0_c_intptr_t) - transfer(corners(0), 0_c_intptr_t)
      spatial(axis) = axis /= components
    end do
    n = count(spatial)

    if (components < 0 .or. components > size(extents) .or. n < 1 .or. n > 3) then
      outcome = eddy_refuse('`component_axis` must be an axis of the array, and leave 1 to 3 others')
    else if (any(mod(strides, int(value_bytes, c_int64_t)) /= 0)) then
      outcome = eddy_refuse('the array''s elements are not a whole number of values apart: pass a copy')
    else if (any(extents == 0 .and. .not. spatial)) then
      outcome = eddy_refuse('the array has no components')
    else
      outcome = EDDY_OK
    end if
    if (outcome == EDDY_OK .and. present(halo)) then
      if (size(halo) == 1) then
        field%halo(:n) = halo(1)
      else if (size(halo) == n) then
        field%halo(:n) = halo
      else
        outcome = eddy_refuse('`halo` must have one width, or one for each axis other than the components''')
      end if
    end if
    if (outcome /= EDDY_OK) return
    if (all(extents > 0) .and. any(pack(extents, spatial) < 2*field%halo(:n))) then
      field = eddy_field()
      outcome = eddy_refuse('the array is narrower than its two halos')
      return
    end if

    field%data = corners(0)
    field%dtype = dtype
    field%dimensions = n
    field%shape(:n) = max(pack(extents, spatial) - 2*field%halo(:n), 0_c_int64_t)
    field%strides(:n) = pack(strides, spatial)/value_bytes
    if (components > 0) then
      field%components = int(extents(components), c_int32_t)
      field%component_stride = strides(components)/value_bytes
    end if
  end function

  function corners_f32_1d(array) result(corners)
    real(c_float), intent(in), target :: array(:)
    type(c_ptr) :: corners(0:1)
    integer(c_int64_t) :: first(1), next(1)
    corners = c_null_ptr
    if (size(array, kind=c_int64_t) > 0) then
      first = lbound(array, kind=c_int64_t)
      next = min(first + 1, ubound(array, kind=c_int64_t))
      corners(0) = c_loc(array(first(1)))
      corners(1) = c_loc(array(next(1)))
    end if
  end function

  function array_f32_1d(array, halo, component_axis) result(field)
    real(c_float), intent(in), pointer, asynchronous :: array(:)
    integer, intent(in), optional :: halo(:), component_axis
    type(eddy_field) :: field
    type(c_ptr) :: corners(0:1)
    integer(c_int64_t) :: first(1), next(1)
    integer :: outcome
    field = eddy_field()
    if (.not. is_allocated(associated(array))) return
    corners = c_null_ptr
    if (size(array, kind=c_int64_t) > 0) then
      first = lbound(array, kind=c_int64_t)
      next = min(first + 1, ubound(array, kind=c_int64_t))
      corners(0) = c_loc(array(first(1)))
      corners(1) = c_loc(array(next(1)))
    end if
    if (.not. is_in_place(corners, corners_f32_1d(array))) return
    outcome = describe_corners(EDDY_F32, storage_size(array)/8, shape(array, c_int64_t), corners, &
                               field, halo, component_axis)
  end function

  function corners_f32_2d(array) result(corners)
    real(c_float), intent(in), target :: array(:,:)
    type(c_ptr) :: corners(0:2)
    integer(c_int64_t) :: first(2), next(2)
    corners = c_null_ptr
    if (size(array, kind=c_int64_t) > 0) then
      first = lbound(array, kind=c_int64_t)
      next = min(first + 1, ubound(array, kind=c_int64_t))
      corners(0) = c_loc(array(first(1), first(2)))
      corners(1) = c_loc(array(next(1), first(2)))
      corners(2) = c_loc(array(first(1), next(2)))
    end if
  end function

  function array_f32_2d(array, halo, component_axis) result(field)
    real(c_float), intent(in), pointer, asynchronous :: array(:,:)
    integer, intent(in), optional :: halo(:), component_axis
    type(eddy_field) :: field
    type(c_ptr) :: corners(0:2)
    integer(c_int64_t) :: first(2), next(2)
    integer :: outcome
    field = eddy_field()
    if (.not. is_allocated(associated(array))) return
    corners = c_null_ptr
    if (size(array, kind=c_int64_t) > 0) then
      first = lbound(array, kind=c_int64_t)
      next = min(first + 1, ubound(array, kind=c_int64_t))
      corners(0) = c_loc(array(first(1), first(2)))
      corners(1) = c_loc(array(next(1), first(2)))
      corners(2) = c_loc(array(first(1), next(2)))
    end if
    if (.not. is_in_place(corners, corners_f32_2d(array))) return
    outcome = describe_corners(EDDY_F32, storage_size(array)/8, shape(array, c_int64_t), corners, &
                               field, halo, component_axis)
  end function

  function corners_f32_3d(array) result(corners)
    real(c_float), intent(in), target :: array(:,:,:)
    type(c_ptr) :: corners(0:3)
    integer(c_int64_t) :: first(3), next(3)
    corners = c_null_ptr
    if (size(array, kind=c_int64_t) > 0) then
      first = lbound(array, kind=c_int64_t)
      next = min(first + 1, ubound(array, kind=c_int64_t))
      corners(0) = c_loc(array(first(1), first(2), first(3)))
      corners(1) = c_loc(array(next(1), first(2), first(3)))
      corners(2) = c_loc(array(first(1), next(2), first(3)))
      corners(3) = c_loc(array(first(1), first(2), next(3)))
    end if
  end function

  function array_f32_3d(array, halo, component_axis) result(field)
    real(c_float), intent(in), pointer, asynchronous :: array(:,:,:)
    integer, intent(in), optional :: halo(:), component_axis
    type(eddy_field) :: field
    type(c_ptr) :: corners(0:3)
    integer(c_int64_t) :: first(3), next(3)
    integer :: outcome
    field = eddy_field()
    if (.not. is_allocated(associated(array))) return
    corners = c_null_ptr
    if (size(array, kind=c_int64_t) > 0) then
      first = lbound(array, kind=c_int64_t)
      next = min(first + 1, ubound(array, kind=c_int64_t))
      corners(0) = c_loc(array(first(1), first(2), first(3)))
      corners(1) = c_loc(array(next(1), first(2), first(3)))
      corners(2) = c_loc(array(first(1), next(2), first(3)))
      corners(3) = c_loc(array(first(1), first(2), next(3)))
    end if
    if (.not. is_in_place(corners, corners_f32_3d(array))) return
    outcome = describe_corners(EDDY_F32, storage_size(array)/8, shape(array, c_int64_t), corners, &
                               field, halo, component_axis)
  end function

  function corners_f32_4d(array) result(corners)
    real(c_float), intent(in), target :: array(:,:,:,:)
    type(c_ptr) :: corners(0:4)
    integer(c_int64_t) :: first(4), next(4)
    corners = c_null_ptr
    if (size(array, kind=c_int64_t) > 0) then
      first = lbound(array, kind=c_int64_t)
      next = min(first + 1, ubound(array, kind=c_int64_t))
      corners(0) = c_loc(array(first(1), first(2), first(3), first(4)))
      corners(1) = c_loc(array(next(1), first(2), first(3), first(4)))
      corners(2) = c_loc(array(first(1), next(2), first(3), first(4)))
      corners(3) = c_loc(array(first(1), first(2), next(3), first(4)))
      corners(4) = c_loc(array(first(1), first(2), first(3), next(4)))
    end if
  end function

  function array_f32_4d(array, halo, component_axis) result(field)
    real(c_float), intent(in), pointer, asynchronous :: array(:,:,:,:)
    integer, intent(in), optional :: halo(:), component_axis
    type(eddy_field) :: field
    type(c_ptr) :: corners(0:4)
    integer(c_int64_t) :: first(4), next(4)
    integer :: outcome
    field = eddy_field()
    if (.not. is_allocated(associated(array))) return
    corners = c_null_ptr
    if (size(array, kind=c_int64_t) > 0) then
      first = lbound(array, kind=c_int64_t)
      next = min(first + 1, ubound(array, kind=c_int64_t))
      corners(0) = c_loc(array(first(1), first(2), first(3), first(4)))
      corners(1) = c_loc(array(next(1), first(2), first(3), first(4)))
      corners(2) = c_loc(array(first(1), next(2), first(3), first(4)))
      corners(3) = c_loc(array(first(1), first(2), next(3), first(4)))
      corners(4) = c_loc(array(first(1), first(2), first(3), next(4)))
    end if
    if (.not. is_in_place(corners, corners_f32_4d(array))) return
    outcome = describe_corners(EDDY_F32, storage_size(array)/8, shape(array, c_int64_t), corners, &
                               field, halo, component_axis)
  end function

  function corners_f64_1d(array) result(corners)
    real(c_double), intent(in), target :: array(:)
    type(c_ptr) :: corners(0:1)
    integer(c_int64_t) :: first(1), next(1)
    corners = c_null_ptr
    if (size(array, kind=c_int64_t) > 0) then
      first = lbound(array, kind=c_int64_t)
      next = min(first + 1, ubound(array, kind=c_int64_t))
      corners(0) = c_loc(array(first(1)))
      corners(1) = c_loc(array(next(1)))
    end if
  end function

  function array_f64_1d(array, halo, component_axis) result(field)
    real(c_double), intent(in), pointer, asynchronous :: array(:)
    integer, intent(in), optional :: halo(:), component_axis
    type(eddy_field) :: field
    type(c_ptr) :: corners(0:1)
    integer(c_int64_t) :: first(1), next(1)
    integer :: outcome
    field = eddy_field()
    if (.not. is_allocated(associated(array))) return
    corners = c_null_ptr
    if (size(array, kind=c_int64_t) > 0) then
      first = lbound(array, kind=c_int64_t)
      next = min(first + 1, ubound(array, kind=c_int64_t))
      corners(0) = c_loc(array(first(1)))
      corners(1) = c_loc(array(next(1)))
    end if
    if (.not. is_in_place(corners, corners_f64_1d(array))) return
    outcome = describe_corners(EDDY_F64, storage_size(array)/8, shape(array, c_int64_t), corners, &
                               field, halo, component_axis)
  end function

  function corners_f64_2d(array) result(corners)
    real(c_double), intent(in), target :: array(:,:)
    type(c_ptr) :: corners(0:2)
    integer(c_int64_t) :: first(2), next(2)
    corners = c_null_ptr
    if (size(array, kind=c_int64_t) > 0) then
      first = lbound(array, kind=c_int64_t)
      next = min(first + 1, ubound(array, kind=c_int64_t))
      corners(0) = c_loc(array(first(1), first(2)))
      corners(1) = c_loc(array(next(1), first(2)))
      corners(2) = c_loc(array(first(1), next(2)))
    end if
  end function

  function array_f64_2d(array, halo, component_axis) result(field)
    real(c_double), intent(in), pointer, asynchronous :: array(:,:)
    integer, intent(in), optional :: halo(:), component_axis
    type(eddy_field) :: field
    type(c_ptr) :: corners(0:2)
    integer(c_int64_t) :: first(2), next(2)
    integer :: outcome
    field = eddy_field()
    if (.not. is_allocated(associated(array))) return
    corners = c_null_ptr
    if (size(array, kind=c_int64_t) > 0) then
      first = lbound(array, kind=c_int64_t)
      next = min(first + 1, ubound(array, kind=c_int64_t))
      corners(0) = c_loc(array(first(1), first(2)))
      corners(1) = c_loc(array(next(1), first(2)))
      corners(2) = c_loc(array(first(1), next(2)))
    end if
    if (.not. is_in_place(corners, corners_f64_2d(array))) return
    outcome = describe_corners(EDDY_F64, storage_size(array)/8, shape(array, c_int64_t), corners, &
                               field, halo, component_axis)
  end function

  function corners_f64_3d(array) result(corners)
    real(c_double), intent(in), target :: array(:,:,:)
    type(c_ptr) :: corners(0:3)
    integer(c_int64_t) :: first(3), next(3)
    corners = c_null_ptr
    if (size(array, kind=c_int64_t) > 0) then
      first = lbound(array, kind=c_int64_t)
      next = min(first + 1, ubound(array, kind=c_int64_t))
      corners(0) = c_loc(array(first(1), first(2), first(3)))
      corners(1) = c_loc(array(next(1), first(2), first(3)))
      corners(2) = c_loc(array(first(1), next(2), first(3)))
      corners(3) = c_loc(array(first(1), first(2), next(3)))
    end if
  end function

  function array_f64_3d(array, halo, component_axis) result(field)
    real(c_double), intent(in), pointer, asynchronous :: array(:,:,:)
    integer, intent(in), optional :: halo(:), component_axis
    type(eddy_field) :: field
    type(c_ptr) :: corners(0:3)
    integer(c_int64_t) :: first(3), next(3)
    integer :: outcome
    field = eddy_field()
    if (.not. is_allocated(associated(array))) return
    corners = c_null_ptr
    if (size(array, kind=c_int64_t) > 0) then
      first = lbound(array, kind=c_int64_t)
      next = min(first + 1, ubound(array, kind=c_int64_t))
      corners(0) = c_loc(array(first(1), first(2), first(3)))
      corners(1) = c_loc(array(next(1), first(2), first(3)))
      corners(2) = c_loc(array(first(1), next(2), first(3)))
      corners(3) = c_loc(array(first(1), first(2), next(3)))
    end if
    if (.not. is_in_place(corners, corners_f64_3d(array))) return
    outcome = describe_corners(EDDY_F64, storage_size(array)/8, shape(array, c_int64_t), corners, &
                               field, halo, component_axis)
  end function

  function corners_f64_4d(array) result(corners)
    real(c_double), intent(in), target :: array(:,:,:,:)
    type(c_ptr) :: corners(0:4)
    integer(c_int64_t) :: first(4), next(4)
    corners = c_null_ptr
    if (size(array, kind=c_int64_t) > 0) then
      first = lbound(array, kind=c_int64_t)
      next = min(first + 1, ubound(array, kind=c_int64_t))
      corners(0) = c_loc(array(first(1), first(2), first(3), first(4)))
      corners(1) = c_loc(array(next(1), first(2), first(3), first(4)))
      corners(2) = c_loc(array(first(1), next(2), first(3), first(4)))
      corners(3) = c_loc(array(first(1), first(2), next(3), first(4)))
      corners(4) = c_loc(array(first(1), first(2), first(3), next(4)))
    end if
  end function

  function array_f64_4d(array, halo, component_axis) result(field)
    real(c_double), intent(in), pointer, asynchronous :: array(:,:,:,:)
    integer, intent(in), optional :: halo(:), component_axis
    type(eddy_field) :: field
    type(c_ptr) :: corners(0:4)
    integer(c_int64_t) :: first(4), next(4)
    integer :: outcome
    field = eddy_field()
    if (.not. is_allocated(associated(array))) return
    corners = c_null_ptr
    if (size(array, kind=c_int64_t) > 0) then
      first = lbound(array, kind=c_int64_t)
      next = min(first + 1, ubound(array, kind=c_int64_t))
      corners(0) = c_loc(array(first(1), first(2), first(3), first(4)))
      corners(1) = c_loc(array(next(1), first(2), first(3), first(4)))
      corners(2) = c_loc(array(first(1), next(2), first(3), first(4)))
      corners(3) = c_loc(array(first(1), first(2), next(3), first(4)))
      corners(4) = c_loc(array(first(1), first(2), first(3), next(4)))
    end if
    if (.not. is_in_place(corners, corners_f64_4d(array))) return
    outcome = describe_corners(EDDY_F64, storage_size(array)/8, shape(array, c_int64_t), corners, &
                               field, halo, component_axis)
  end function

  function corners_c32_1d(array) result(corners)
    complex(c_float_complex), intent(in), target :: array(:)
    type(c_ptr) :: corners(0:1)
    integer(c_int64_t) :: first(1), next(1)
    corners = c_null_ptr
    if (size(array, kind=c_int64_t) > 0) then
      first = lbound(array, kind=c_int64_t)
      next = min(first + 1, ubound(array, kind=c_int64_t))
      corners(0) = c_loc(array(first(1)))
      corners(1) = c_loc(array(next(1)))
    end if
  end function

  function array_c32_1d(array, halo, component_axis) result(field)
    complex(c_float_complex), intent(in), pointer, asynchronous :: array(:)
    integer, intent(in), optional :: halo(:), component_axis
    type(eddy_field) :: field
    type(c_ptr) :: corners(0:1)
    integer(c_int64_t) :: first(1), next(1)
    integer :: outcome
    field = eddy_field()
    if (.not. is_allocated(associated(array))) return
    corners = c_null_ptr
    if (size(array, kind=c_int64_t) > 0) then
      first = lbound(array, kind=c_int64_t)
      next = min(first + 1, ubound(array, kind=c_int64_t))
      corners(0) = c_loc(array(first(1)))
      corners(1) = c_loc(array(next(1)))
    end if
    if (.not. is_in_place(corners, corners_c32_1d(array))) return
    outcome = describe_corners(EDDY_C32, storage_size(array)/8, shape(array, c_int64_t), corners, &
                               field, halo, component_axis)
  end function

  function corners_c32_2d(array) result(corners)
    complex(c_float_complex), intent(in), target :: array(:,:)
    type(c_ptr) :: corners(0:2)
    integer(c_int64_t) :: first(2), next(2)
    corners = c_null_ptr
    if (size(array, kind=c_int64_t) > 0) then
      first = lbound(array, kind=c_int64_t)
      next = min(first + 1, ubound(array, kind=c_int64_t))
      corners(0) = c_loc(array(first(1), first(2)))
      corners(1) = c_loc(array(next(1), first(2)))
      corners(2) = c_loc(array(first(1), next(2)))
    end if
  end function

  function array_c32_2d(array, halo, component_axis) result(field)
    complex(c_float_complex), intent(in), pointer, asynchronous :: array(:,:)
    integer, intent(in), optional :: halo(:), component_axis
    type(eddy_field) :: field
    type(c_ptr) :: corners(0:2)
    integer(c_int64_t) :: first(2), next(2)
    integer :: outcome
    field = eddy_field()
    if (.not. is_allocated(associated(array))) return
    corners = c_null_ptr
    if (size(array, kind=c_int64_t) > 0) then
      first = lbound(array, kind=c_int64_t)
      next = min(first + 1, ubound(array, kind=c_int64_t))
      corners(0) = c_loc(array(first(1), first(2)))
      corners(1) = c_loc(array(next(1), first(2)))
      corners(2) = c_loc(array(first(1), next(2)))
    end if
    if (.not. is_in_place(corners, corners_c32_2d(array))) return
    outcome = describe_corners(EDDY_C32, storage_size(array)/8, shape(array, c_int64_t), corners, &
                               field, halo, component_axis)
  end function

  function corners_c32_3d(array) result(corners)
    complex(c_float_complex), intent(in), target :: array(:,:,:)
    type(c_ptr) :: corners(0:3)
    integer(c_int64_t) :: first(3), next(3)
    corners = c_null_ptr
    if (size(array, kind=c_int64_t) > 0) then
      first = lbound(array, kind=c_int64_t)
      next = min(first + 1, ubound(array, kind=c_int64_t))
      corners(0) = c_loc(array(first(1), first(2), first(3)))
      corners(1) = c_loc(array(next(1), first(2), first(3)))
      corners(2) = c_loc(array(first(1), next(2), first(3)))
      corners(3) = c_loc(array(first(1), first(2), next(3)))
    end if
  end function

  function array_c32_3d(array, halo, component_axis) result(field)
    complex(c_float_complex), intent(in), pointer, asynchronous :: array(:,:,:)
    integer, intent(in), optional :: halo(:), component_axis
    type(eddy_field) :: field
    type(c_ptr) :: corners(0:3)
    integer(c_int64_t) :: first(3), next(3)
    integer :: outcome
    field = eddy_field()
    if (.not. is_allocated(associated(array))) return
    corners = c_null_ptr
    if (size(array, kind=c_int64_t) > 0) then
      first = lbound(array, kind=c_int64_t)
      next = min(first + 1, ubound(array, kind=c_int64_t))
      corners(0) = c_loc(array(first(1), first(2), first(3)))
      corners(1) = c_loc(array(next(1), first(2), first(3)))
      corners(2) = c_loc(array(first(1), next(2), first(3)))
      corners(3) = c_loc(array(first(1), first(2), next(3)))
    end if
    if (.not. is_in_place(corners, corners_c32_3d(array))) return
    outcome = describe_corners(EDDY_C32, storage_size(array)/8, shape(array, c_int64_t), corners, &
                               field, halo, component_axis)
  end function

  function corners_c32_4d(array) result(corners)
    complex(c_float_complex), intent(in), target :: array(:,:,:,:)
    type(c_ptr) :: corners(0:4)
    integer(c_int64_t) :: first(4), next(4)
    corners = c_null_ptr
    if (size(array, kind=c_int64_t) > 0) then
      first = lbound(array, kind=c_int64_t)
      next = min(first + 1, ubound(array, kind=c_int64_t))
      corners(0) = c_loc(array(first(1), first(2), first(3), first(4)))
      corners(1) = c_loc(array(next(1), first(2), first(3), first(4)))
      corners(2) = c_loc(array(first(1), next(2), first(3), first(4)))
      corners(3) = c_loc(array(first(1), first(2), next(3), first(4)))
      corners(4) = c_loc(array(first(1), first(2), first(3), next(4)))
    end if
  end function

  function array_c32_4d(array, halo, component_axis) result(field)
    complex(c_float_complex), intent(in), pointer, asynchronous :: array(:,:,:,:)
    integer, intent(in), optional :: halo(:), component_axis
    type(eddy_field) :: field
    type(c_ptr) :: corners(0:4)
    integer(c_int64_t) :: first(4), next(4)
    integer :: outcome
    field = eddy_field()
    if (.not. is_allocated(associated(array))) return
    corners = c_null_ptr
    if (size(array, kind=c_int64_t) > 0) then
      first = lbound(array, kind=c_int64_t)
      next = min(first + 1, ubound(array, kind=c_int64_t))
      corners(0) = c_loc(array(first(1), first(2), first(3), first(4)))
      corners(1) = c_loc(array(next(1), first(2), first(3), first(4)))
      corners(2) = c_loc(array(first(1), next(2), first(3), first(4)))
      corners(3) = c_loc(array(first(1), first(2), next(3), first(4)))
      corners(4) = c_loc(array(first(1), first(2), first(3), next(4)))
    end if
    if (.not. is_in_place(corners, corners_c32_4d(array))) return
    outcome = describe_corners(EDDY_C32, storage_size(array)/8, shape(array, c_int64_t), corners, &
                               field, halo, component_axis)
  end function

  function corners_c64_1d(array) result(corners)
    complex(c_double_complex), intent(in), target :: array(:)
    type(c_ptr) :: corners(0:1)
    integer(c_int64_t) :: first(1), next(1)
    corners = c_null_ptr
    if (size(array, kind=c_int64_t) > 0) then
      first = lbound(array, kind=c_int64_t)
      next = min(first + 1, ubound(array, kind=c_int64_t))
      corners(0) = c_loc(array(first(1)))
      corners(1) = c_loc(array(next(1)))
    end if
  end function

  function array_c64_1d(array, halo, component_axis) result(field)
    complex(c_double_complex), intent(in), pointer, asynchronous :: array(:)
    integer, intent(in), optional :: halo(:), component_axis
    type(eddy_field) :: field
    type(c_ptr) :: corners(0:1)
    integer(c_int64_t) :: first(1), next(1)
    integer :: outcome
    field = eddy_field()
    if (.not. is_allocated(associated(array))) return
    corners = c_null_ptr
    if (size(array, kind=c_int64_t) > 0) then
      first = lbound(array, kind=c_int64_t)
      next = min(first + 1, ubound(array, kind=c_int64_t))
      corners(0) = c_loc(array(first(1)))
      corners(1) = c_loc(array(next(1)))
    end if
    if (.not. is_in_place(corners, corners_c64_1d(array))) return
    outcome = describe_corners(EDDY_C64, storage_size(array)/8, shape(array, c_int64_t), corners, &
                               field, halo, component_axis)
  end function

  function corners_c64_2d(array) result(corners)
    complex(c_double_complex), intent(in), target :: array(:,:)
    type(c_ptr) :: corners(0:2)
    integer(c_int64_t) :: first(2), next(2)
    corners = c_null_ptr
    if (size(array, kind=c_int64_t) > 0) then
      first = lbound(array, kind=c_int64_t)
      next = min(first + 1, ubound(array, kind=c_int64_t))
      corners(0) = c_loc(array(first(1), first(2)))
      corners(1) = c_loc(array(next(1), first(2)))
      corners(2) = c_loc(array(first(1), next(2)))
    end if
  end function

  function array_c64_2d(array, halo, component_axis) result(field)
    complex(c_double_complex), intent(in), pointer, asynchronous :: array(:,:)
    integer, intent(in), optional :: halo(:), component_axis
    type(eddy_field) :: field
    type(c_ptr) :: corners(0:2)
    integer(c_int64_t) :: first(2), next(2)
    integer :: outcome
    field = eddy_field()
    if (.not. is_allocated(associated(array))) return
    corners = c_null_ptr
    if (size(array, kind=c_int64_t) > 0) then
      first = lbound(array, kind=c_int64_t)
      next = min(first + 1, ubound(array, kind=c_int64_t))
      corners(0) = c_loc(array(first(1), first(2)))
      corners(1) = c_loc(array(next(1), first(2)))
      corners(2) = c_loc(array(first(1), next(2)))
    end if
    if (.not. is_in_place(corners, corners_c64_2d(array))) return
    outcome = describe_corners(EDDY_C64, storage_size(array)/8, shape(array, c_int64_t), corners, &
                               field, halo, component_axis)
  end function

  function corners_c64_3d(array) result(corners)
    complex(c_double_complex), intent(in), target :: array(:,:,:)
    type(c_ptr) :: corners(0:3)
    integer(c_int64_t) :: first(3), next(3)
    corners = c_null_ptr
    if (size(array, kind=c_int64_t) > 0) then
      first = lbound(array, kind=c_int64_t)
      next = min(first + 1, ubound(array, kind=c_int64_t))
      corners(0) = c_loc(array(first(1), first(2), first(3)))
      corners(1) = c_loc(array(next(1), first(2), first(3)))
      corners(2) = c_loc(array(first(1), next(2), first(3)))
      corners(3) = c_loc(array(first(1), first(2), next(3)))
    end if
  end function

  function array_c64_3d(array, halo, component_axis) result(field)
    complex(c_double_complex), intent(in), pointer, asynchronous :: array(:,:,:)
    integer, intent(in), optional :: halo(:), component_axis
    type(eddy_field) :: field
    type(c_ptr) :: corners(0:3)
    integer(c_int64_t) :: first(3), next(3)
    integer :: outcome
    field = eddy_field()
    if (.not. is_allocated(associated(array))) return
    corners = c_null_ptr
    if (size(array, kind=c_int64_t) > 0) then
      first = lbound(array, kind=c_int64_t)
      next = min(first + 1, ubound(array, kind=c_int64_t))
      corners(0) = c_loc(array(first(1), first(2), first(3)))
      corners(1) = c_loc(array(next(1), first(2), first(3)))
      corners(2) = c_loc(array(first(1), next(2), first(3)))
      corners(3) = c_loc(array(first(1), first(2), next(3)))
    end if
    if (.not. is_in_place(corners, corners_c64_3d(array))) return
    outcome = describe_corners(EDDY_C64, storage_size(array)/8, shape(array, c_int64_t), corners, &
                               field, halo, component_axis)
  end function

  function corners_c64_4d(array) result(corners)
    complex(c_double_complex), intent(in), target :: array(:,:,:,:)
    type(c_ptr) :: corners(0:4)
    integer(c_int64_t) :: first(4), next(4)
    corners = c_null_ptr
    if (size(array, kind=c_int64_t) > 0) then
      first = lbound(array, kind=c_int64_t)
      next = min(first + 1, ubound(array, kind=c_int64_t))
      corners(0) = c_loc(array(first(1), first(2), first(3), first(4)))
      corners(1) = c_loc(array(next(1), first(2), first(3), first(4)))
      corners(2) = c_loc(array(first(1), next(2), first(3), first(4)))
      corners(3) = c_loc(array(first(1), first(2), next(3), first(4)))
      corners(4) = c_loc(array(first(1), first(2), first(3), next(4)))
    end if
  end function

  function array_c64_4d(array, halo, component_axis) result(field)
    complex(c_double_complex), intent(in), pointer, asynchronous :: array(:,:,:,:)
    integer, intent(in), optional :: halo(:), component_axis
    type(eddy_field) :: field
    type(c_ptr) :: corners(0:4)
    integer(c_int64_t) :: first(4), next(4)
    integer :: outcome
    field = eddy_field()
    if (.not. is_allocated(associated(array))) return
    corners = c_null_ptr
    if (size(array, kind=c_int64_t) > 0) then
      first = lbound(array, kind=c_int64_t)
      next = min(first + 1, ubound(array, kind=c_int64_t))
      corners(0) = c_loc(array(first(1), first(2), first(3), first(4)))
      corners(1) = c_loc(array(next(1), first(2), first(3), first(4)))
      corners(2) = c_loc(array(first(1), next(2), first(3), first(4)))
      corners(3) = c_loc(array(first(1), first(2), next(3), first(4)))
      corners(4) = c_loc(array(first(1), first(2), first(3), next(4)))
    end if
    if (.not. is_in_place(corners, corners_c64_4d(array))) return
    outcome = describe_corners(EDDY_C64, storage_size(array)/8, shape(array, c_int64_t), corners, &
                               field, halo, component_axis)
  end function

  function corners_i32_1d(array) result(corners)
    integer(c_int32_t), intent(in), target :: array(:)
    type(c_ptr) :: corners(0:1)
    integer(c_int64_t) :: first(1), next(1)
    corners = c_null_ptr
    if (size(array, kind=c_int64_t) > 0) then
      first = lbound(array, kind=c_int64_t)
      next = min(first + 1, ubound(array, kind=c_int64_t))
      corners(0) = c_loc(array(first(1)))
      corners(1) = c_loc(array(next(1)))
    end if
  end function

  function array_i32_1d(array, halo, component_axis) result(field)
    integer(c_int32_t), intent(in), pointer, asynchronous :: array(:)
    integer, intent(in), optional :: halo(:), component_axis
    type(eddy_field) :: field
    type(c_ptr) :: corners(0:1)
    integer(c_int64_t) :: first(1), next(1)
    integer :: outcome
    field = eddy_field()
    if (.not. is_allocated(associated(array))) return
    corners = c_null_ptr
    if (size(array, kind=c_int64_t) > 0) then
      first = lbound(array, kind=c_int64_t)
      next = min(first + 1, ubound(array, kind=c_int64_t))
      corners(0) = c_loc(array(first(1)))
      corners(1) = c_loc(array(next(1)))
    end if
    if (.not. is_in_place(corners, corners_i32_1d(array))) return
    outcome = describe_corners(EDDY_I32, storage_size(array)/8, shape(array, c_int64_t), corners, &
                               field, halo, component_axis)
  end function

  function corners_i32_2d(array) result(corners)
    integer(c_int32_t), intent(in), target :: array(:,:)
    type(c_ptr) :: corners(0:2)
    integer(c_int64_t) :: first(2), next(2)
    corners = c_null_ptr
    if (size(array, kind=c_int64_t) > 0) then
      first = lbound(array, kind=c_int64_t)
      next = min(first + 1, ubound(array, kind=c_int64_t))
      corners(0) = c_loc(array(first(1), first(2)))
      corners(1) = c_loc(array(next(1), first(2)))
      corners(2) = c_loc(array(first(1), next(2)))
    end if
  end function

  function array_i32_2d(array, halo, component_axis) result(field)
    integer(c_int32_t), intent(in), pointer, asynchronous :: array(:,:)
    integer, intent(in), optional :: halo(:), component_axis
    type(eddy_field) :: field
    type(c_ptr) :: corners(0:2)
    integer(c_int64_t) :: first(2), next(2)
    integer :: outcome
    field = eddy_field()
    if (.not. is_allocated(associated(array))) return
    corners = c_null_ptr
    if (size(array, kind=c_int64_t) > 0) then
      first = lbound(array, kind=c_int64_t)
      next = min(first + 1, ubound(array, kind=c_int64_t))
      corners(0) = c_loc(array(first(1), first(2)))
      corners(1) = c_loc(array(next(1), first(2)))
      corners(2) = c_loc(array(first(1), next(2)))
    end if
    if (.not. is_in_place(corners, corners_i32_2d(array))) return
    outcome = describe_corners(EDDY_I32, storage_size(array)/8, shape(array, c_int64_t), corners, &
                               field, halo, component_axis)
  end function

  function corners_i32_3d(array) result(corners)
    integer(c_int32_t), intent(in), target :: array(:,:,:)
    type(c_ptr) :: corners(0:3)
    integer(c_int64_t) :: first(3), next(3)
    corners = c_null_ptr
    if (size(array, kind=c_int64_t) > 0) then
      first = lbound(array, kind=c_int64_t)
      next = min(first + 1, ubound(array, kind=c_int64_t))
      corners(0) = c_loc(array(first(1), first(2), first(3)))
      corners(1) = c_loc(array(next(1), first(2), first(3)))
      corners(2) = c_loc(array(first(1), next(2), first(3)))
      corners(3) = c_loc(array(first(1), first(2), next(3)))
    end if
  end function

  function array_i32_3d(array, halo, component_axis) result(field)
    integer(c_int32_t), intent(in), pointer, asynchronous :: array(:,:,:)
    integer, intent(in), optional :: halo(:), component_axis
    type(eddy_field) :: field
    type(c_ptr) :: corners(0:3)
    integer(c_int64_t) :: first(3), next(3)
    integer :: outcome
    field = eddy_field()
    if (.not. is_allocated(associated(array))) return
    corners = c_null_ptr
    if (size(array, kind=c_int64_t) > 0) then
      first = lbound(array, kind=c_int64_t)
      next = min(first + 1, ubound(array, kind=c_int64_t))
      corners(0) = c_loc(array(first(1), first(2), first(3)))
      corners(1) = c_loc(array(next(1), first(2), first(3)))
      corners(2) = c_loc(array(first(1), next(2), first(3)))
      corners(3) = c_loc(array(first(1), first(2), next(3)))
    end if
    if (.not. is_in_place(corners, corners_i32_3d(array))) return
    outcome = describe_corners(EDDY_I32, storage_size(array)/8, shape(array, c_int64_t), corners, &
                               field, halo, component_axis)
  end function

  function corners_i32_4d(array) result(corners)
    integer(c_int32_t), intent(in), target :: array(:,:,:,:)
    type(c_ptr) :: corners(0:4)
    integer(c_int64_t) :: first(4), next(4)
    corners = c_null_ptr
    if (size(array, kind=c_int64_t) > 0) then
      first = lbound(array, kind=c_int64_t)
      next = min(first + 1, ubound(array, kind=c_int64_t))
      corners(0) = c_loc(array(first(1), first(2), first(3), first(4)))
      corners(1) = c_loc(array(next(1), first(2), first(3), first(4)))
      corners(2) = c_loc(array(first(1), next(2), first(3), first(4)))
      corners(3) = c_loc(array(first(1), first(2), next(3), first(4)))
      corners(4) = c_loc(array(first(1), first(2), first(3), next(4)))
    end if
  end function

  function array_i32_4d(array, halo, component_axis) result(field)
    integer(c_int32_t), intent(in), pointer, asynchronous :: array(:,:,:,:)
    integer, intent(in), optional :: halo(:), component_axis
    type(eddy_field) :: field
    type(c_ptr) :: corners(0:4)
    integer(c_int64_t) :: first(4), next(4)
    integer :: outcome
    field = eddy_field()
    if (.not. is_allocated(associated(array))) return
    corners = c_null_ptr
    if (size(array, kind=c_int64_t) > 0) then
      first = lbound(array, kind=c_int64_t)
      next = min(first + 1, ubound(array, kind=c_int64_t))
      corners(0) = c_loc(array(first(1), first(2), first(3), first(4)))
      corners(1) = c_loc(array(next(1), first(2), first(3), first(4)))
      corners(2) = c_loc(array(first(1), next(2), first(3), first(4)))
      corners(3) = c_loc(array(first(1), first(2), next(3), first(4)))
      corners(4) = c_loc(array(first(1), first(2), first(3), next(4)))
    end if
    if (.not. is_in_place(corners, corners_i32_4d(array))) return
    outcome = describe_corners(EDDY_I32, storage_size(array)/8, shape(array, c_int64_t), corners, &
                               field, halo, component_axis)
  end function

  function corners_i64_1d(array) result(corners)
    integer(c_int64_t), intent(in), target :: array(:)
    type(c_ptr) :: corners(0:1)
    integer(c_int64_t) :: first(1), next(1)
    corners = c_null_ptr
    if (size(array, kind=c_int64_t) > 0) then
      first = lbound(array, kind=c_int64_t)
      next = min(first + 1, ubound(array, kind=c_int64_t))
      corners(0) = c_loc(array(first(1)))
      corners(1) = c_loc(array(next(1)))
    end if
  end function

  function array_i64_1d(array, halo, component_axis) result(field)
    integer(c_int64_t), intent(in), pointer, asynchronous :: array(:)
    integer, intent(in), optional :: halo(:), component_axis
    type(eddy_field) :: field
    type(c_ptr) :: corners(0:1)
    integer(c_int64_t) :: first(1), next(1)
    integer :: outcome
    field = eddy_field()
    if (.not. is_allocated(associated(array))) return
    corners = c_null_ptr
    if (size(array, kind=c_int64_t) > 0) then
      first = lbound(array, kind=c_int64_t)
      next = min(first + 1, ubound(array, kind=c_int64_t))
      corners(0) = c_loc(array(first(1)))
      corners(1) = c_loc(array(next(1)))
    end if
    if (.not. is_in_place(corners, corners_i64_1d(array))) return
    outcome = describe_corners(EDDY_I64, storage_size(array)/8, shape(array, c_int64_t), corners, &
                               field, halo, component_axis)
  end function

  function corners_i64_2d(array) result(corners)
    integer(c_int64_t), intent(in), target :: array(:,:)
    type(c_ptr) :: corners(0:2)
    integer(c_int64_t) :: first(2), next(2)
    corners = c_null_ptr
    if (size(array, kind=c_int64_t) > 0) then
      first = lbound(array, kind=c_int64_t)
      next = min(first + 1, ubound(array, kind=c_int64_t))
      corners(0) = c_loc(array(first(1), first(2)))
      corners(1) = c_loc(array(next(1), first(2)))
      corners(2) = c_loc(array(first(1), next(2)))
    end if
  end function

  function array_i64_2d(array, halo, component_axis) result(field)
    integer(c_int64_t), intent(in), pointer, asynchronous :: array(:,:)
    integer, intent(in), optional :: halo(:), component_axis
    type(eddy_field) :: field
    type(c_ptr) :: corners(0:2)
    integer(c_int64_t) :: first(2), next(2)
    integer :: outcome
    field = eddy_field()
    if (.not. is_allocated(associated(array))) return
    corners = c_null_ptr
    if (size(array, kind=c_int64_t) > 0) then
      first = lbound(array, kind=c_int64_t)
      next = min(first + 1, ubound(array, kind=c_int64_t))
      corners(0) = c_loc(array(first(1), first(2)))
      corners(1) = c_loc(array(next(1), first(2)))
      corners(2) = c_loc(array(first(1), next(2)))
    end if
    if (.not. is_in_place(corners, corners_i64_2d(array))) return
    outcome = describe_corners(EDDY_I64, storage_size(array)/8, shape(array, c_int64_t), corners, &
                               field, halo, component_axis)
  end function

  function corners_i64_3d(array) result(corners)
    integer(c_int64_t), intent(in), target :: array(:,:,:)
    type(c_ptr) :: corners(0:3)
    integer(c_int64_t) :: first(3), next(3)
    corners = c_null_ptr
    if (size(array, kind=c_int64_t) > 0) then
      first = lbound(array, kind=c_int64_t)
      next = min(first + 1, ubound(array, kind=c_int64_t))
      corners(0) = c_loc(array(first(1), first(2), first(3)))
      corners(1) = c_loc(array(next(1), first(2), first(3)))
      corners(2) = c_loc(array(first(1), next(2), first(3)))
      corners(3) = c_loc(array(first(1), first(2), next(3)))
    end if
  end function

  function array_i64_3d(array, halo, component_axis) result(field)
    integer(c_int64_t), intent(in), pointer, asynchronous :: array(:,:,:)
    integer, intent(in), optional :: halo(:), component_axis
    type(eddy_field) :: field
    type(c_ptr) :: corners(0:3)
    integer(c_int64_t) :: first(3), next(3)
    integer :: outcome
    field = eddy_field()
    if (.not. is_allocated(associated(array))) return
    corners = c_null_ptr
    if (size(array, kind=c_int64_t) > 0) then
      first = lbound(array, kind=c_int64_t)
      next = min(first + 1, ubound(array, kind=c_int64_t))
      corners(0) = c_loc(array(first(1), first(2), first(3)))
      corners(1) = c_loc(array(next(1), first(2), first(3)))
      corners(2) = c_loc(array(first(1), next(2), first(3)))
      corners(3) = c_loc(array(first(1), first(2), next(3)))
    end if
    if (.not. is_in_place(corners, corners_i64_3d(array))) return
    outcome = describe_corners(EDDY_I64, storage_size(array)/8, shape(array, c_int64_t), corners, &
                               field, halo, component_axis)
  end function

  function corners_i64_4d(array) result(corners)
    integer(c_int64_t), intent(in), target :: array(:,:,:,:)
    type(c_ptr) :: corners(0:4)
    integer(c_int64_t) :: first(4), next(4)
    corners = c_null_ptr
    if (size(array, kind=c_int64_t) > 0) then
      first = lbound(array, kind=c_int64_t)
      next = min(first + 1, ubound(array, kind=c_int64_t))
      corners(0) = c_loc(array(first(1), first(2), first(3), first(4)))
      corners(1) = c_loc(array(next(1), first(2), first(3), first(4)))
      corners(2) = c_loc(array(first(1), next(2), first(3), first(4)))
      corners(3) = c_loc(array(first(1), first(2), next(3), first(4)))
      corners(4) = c_loc(array(first(1), first(2), first(3), next(4)))
    end if
  end function

  function array_i64_4d(array, halo, component_axis) result(field)
    integer(c_int64_t), intent(in), pointer, asynchronous :: array(:,:,:,:)
    integer, intent(in), optional :: halo(:), component_axis
    type(eddy_field) :: field
    type(c_ptr) :: corners(0:4)
    integer(c_int64_t) :: first(4), next(4)
    integer :: outcome
    field = eddy_field()
    if (.not. is_allocated(associated(array))) return
    corners = c_null_ptr
    if (size(array, kind=c_int64_t) > 0) then
      first = lbound(array, kind=c_int64_t)
      next = min(first + 1, ubound(array, kind=c_int64_t))
      corners(0) = c_loc(array(first(1), first(2), first(3), first(4)))
      corners(1) = c_loc(array(next(1), first(2), first(3), first(4)))
      corners(2) = c_loc(array(first(1), next(2), first(3), first(4)))
      corners(3) = c_loc(array(first(1), first(2), next(3), first(4)))
      corners(4) = c_loc(array(first(1), first(2), first(3), next(4)))
    end if
    if (.not. is_in_place(corners, corners_i64_4d(array))) return
    outcome = describe_corners(EDDY_I64, storage_size(array)/8, shape(array, c_int64_t), corners, &
                               field, halo, component_axis)
  end function

  logical function is_allocated(is_associated)
    logical, intent(in) :: is_associated
    is_allocated = is_associated
    if (.not. is_associated) is_allocated = eddy_refuse('eddy_array: the array is not allocated') == EDDY_OK
  end function

  ! Given cells%pressure, gfortran points at the type's first member instead. Such an array shows itself by having
  ! other addresses as an assumed-shape argument than as a pointer.
  logical function is_in_place(corners, passed_on)
    type(c_ptr), intent(in) :: corners(:), passed_on(:)
    is_in_place = all(transfer(corners, [0_c_intptr_t]) == transfer(passed_on, [0_c_intptr_t]))
    if (is_in_place) return
    is_in_place = eddy_refuse('eddy_array: this compiler cannot pass a member of an array of derived type in place') &
                  == EDDY_OK
  end function

  function eddy_compressor_create(compressor, threads, cuda_stream, scratch_limit) result(outcome)
    type(eddy_compressor), intent(out), target :: compressor
    integer, intent(in), optional :: threads
    integer(c_intptr_t), intent(in), optional :: cuda_stream
    integer(c_int64_t), intent(in), optional :: scratch_limit
    integer :: outcome
    type(eddy_execution), target :: execution
    execution = execution_of(threads, cuda_stream, scratch_limit)
    outcome = c_eddy_compressor_create(c_loc(execution), c_loc(compressor))
  end function

  function execution_of(threads, cuda_stream, scratch_limit) result(execution)
    integer, intent(in), optional :: threads
    integer(c_intptr_t), intent(in), optional :: cuda_stream
    integer(c_int64_t), intent(in), optional :: scratch_limit
    type(eddy_execution) :: execution
    execution = eddy_execution()
    execution%cuda_stream = stream_pointer(cuda_stream)
    if (present(threads)) execution%threads = threads
    if (present(scratch_limit)) execution%scratch_limit = scratch_limit
  end function

  ! Allocates `stream` to the stream's length. A failure leaves it as it was.
  function compress_field(compressor, field, bound, stream, fill, effort, codec, name, ranges, cuda_stream, model,&
      & model_apart, model_always) result(outcome)
    type(eddy_field), intent(in), target :: field
    type(eddy_compressor), intent(in) :: compressor
    type(eddy_bound), intent(in) :: bound
    integer(c_int8_t), allocatable, intent(inout) :: stream(:)
    real(c_double), intent(in), optional, target :: fill
    integer, intent(in), optional :: effort, codec
    character(*), intent(in), optional :: name
    type(eddy_range), intent(in), optional :: ranges(:)
    integer(c_intptr_t), intent(in), optional :: cuda_stream
    type(eddy_model), intent(in), optional :: model
    logical, intent(in), optional :: model_apart, model_always
    integer :: outcome
    type(eddy_options), target :: options
    type(eddy_range), allocatable, target :: all_ranges(:)
    character(kind=c_char), allocatable, target :: name_text(:)
    integer(c_int8_t), allocatable, target :: room(:), exact(:)
    integer(c_size_t), target :: capacity, bytes
    integer :: failed
    options = eddy_options(bound=bound)
    if (present(fill)) options%fill = c_loc(fill)
    if (present(effort)) options%effort = effort
    if (present(codec)) options%codec = codec
    if (present(model)) options%model = model%handle
    if (present(model_apart)) options%model_apart = merge(1, 0, model_apart)
    if (present(model_always)) options%model_always = merge(1, 0, model_always)
    call to_c_text(name, name_text, options%name)
    outcome = eddy_max_stream_bytes(field, capacity)
    if (outcome == EDDY_OK .and. present(ranges)) then
      if (size(ranges) /= max(field%components, 1)) outcome = eddy_refuse('`ranges` needs one for each component')
      allocate (all_ranges, source=[ranges, eddy_range()])
      options%ranges = c_loc(all_ranges)
    end if
    if (outcome == EDDY_OK .and. present(cuda_stream)) outcome = eddy_compressor_set_stream(compressor, cuda_stream)
    if (outcome /= EDDY_OK) return

    ! Only the pages that the stream reaches are ever touched.
    allocate (room(capacity), stat=failed)
    if (failed == 0) then
      outcome = c_eddy_compress(compressor%handle, c_loc(field), c_loc(options), c_loc(room), capacity, c_loc(bytes))
      if (outcome /= EDDY_OK) return
      allocate (exact(bytes), stat=failed)
    end if
    if (failed == 0) then
      exact(:) = room(:bytes)
      call move_alloc(exact, stream)
    else
      outcome = eddy_refuse('cannot allocate host memory for the stream')
      outcome = EDDY_OUT_OF_MEMORY
    end if
  end function

  function first_byte(stream)
    integer(c_int8_t), intent(in), contiguous, target :: stream(:)
    type(c_ptr) :: first_byte
    first_byte = c_null_ptr
    if (size(stream, kind=c_size_t) > 0) first_byte = c_loc(stream(1))
  end function

  ! With `start`, counted from one, decodes the box of the field's shape that begins there. With `preview`, decodes
  ! every second, fourth or eighth cell.
  function decompress_field(compressor, stream, field, start, preview, cuda_stream) result(outcome)
    type(eddy_field), intent(in), target :: field
    type(eddy_compressor), intent(in) :: compressor
    integer(c_int8_t), intent(in), contiguous, target :: stream(:)
    integer, intent(in), optional :: start(:), preview
    integer(c_intptr_t), intent(in), optional :: cuda_stream
    integer :: outcome
    integer(c_int64_t), target :: from_zero(3)
    outcome = EDDY_OK
    if (present(cuda_stream)) outcome = eddy_compressor_set_stream(compressor, cuda_stream)
    if (outcome /= EDDY_OK) return
    if (present(start)) then
      if (present(preview) .or. size(start) /= min(field%dimensions, 3) .or. any(start < 1)) then
        outcome = eddy_refuse('`start` needs one index for each axis, counted from 1, and no `preview`')
        return
      end if
      from_zero(:size(start)) = start - 1
      outcome = c_eddy_decompress_region(compressor%handle, first_byte(stream), size(stream, kind=c_size_t), &
                                         c_loc(from_zero), c_loc(field))
    else if (present(preview)) then
      outcome = c_eddy_preview(compressor%handle, first_byte(stream), size(stream, kind=c_size_t), preview,&
          & c_loc(field))
    else
      outcome = c_eddy_decompress(compressor%handle, first_byte(stream), size(stream, kind=c_size_t), c_loc(field))
    end if
  end function

  function compress_f32_1d(compressor, array, bound, stream, halo, component_axis, &
                           fill, effort, codec, name, ranges, cuda_stream, model, model_apart, model_always)&
                               & result(outcome)
    real(c_float), intent(in), target :: array(:)
    integer, intent(in), optional :: halo(:), component_axis
    type(eddy_compressor), intent(in) :: compressor
    type(eddy_bound), intent(in) :: bound
    integer(c_int8_t), allocatable, intent(inout) :: stream(:)
    real(c_double), intent(in), optional, target :: fill
    integer, intent(in), optional :: effort, codec
    character(*), intent(in), optional :: name
    type(eddy_range), intent(in), optional :: ranges(:)
    integer(c_intptr_t), intent(in), optional :: cuda_stream
    type(eddy_model), intent(in), optional :: model
    logical, intent(in), optional :: model_apart, model_always
    integer :: outcome
    type(eddy_field) :: field
    outcome = describe_corners(EDDY_F32, storage_size(array)/8, shape(array, c_int64_t), corners_f32_1d(array), &
                               field, halo, component_axis)
    if (outcome /= EDDY_OK) return
    outcome = compress_field(compressor, field, bound, stream, fill, effort, codec, name, ranges, cuda_stream, model,&
        & model_apart, model_always)
  end function

  function decompress_f32_1d(compressor, stream, array, halo, component_axis, start, preview, &
                             cuda_stream) result(outcome)
    real(c_float), intent(inout), target :: array(:)
    integer, intent(in), optional :: halo(:), component_axis
    type(eddy_compressor), intent(in) :: compressor
    integer(c_int8_t), intent(in), contiguous, target :: stream(:)
    integer, intent(in), optional :: start(:), preview
    integer(c_intptr_t), intent(in), optional :: cuda_stream
    integer :: outcome
    type(eddy_field) :: field
    outcome = describe_corners(EDDY_F32, storage_size(array)/8, shape(array, c_int64_t), corners_f32_1d(array), &
                               field, halo, component_axis)
    if (outcome == EDDY_OK) outcome = decompress_field(compressor, stream, field, start, preview, cuda_stream)
  end function

  function compress_f32_2d(compressor, array, bound, stream, halo, component_axis, &
                           fill, effort, codec, name, ranges, cuda_stream, model, model_apart, model_always)&
                               & result(outcome)
    real(c_float), intent(in), target :: array(:,:)
    integer, intent(in), optional :: halo(:), component_axis
    type(eddy_compressor), intent(in) :: compressor
    type(eddy_bound), intent(in) :: bound
    integer(c_int8_t), allocatable, intent(inout) :: stream(:)
    real(c_double), intent(in), optional, target :: fill
    integer, intent(in), optional :: effort, codec
    character(*), intent(in), optional :: name
    type(eddy_range), intent(in), optional :: ranges(:)
    integer(c_intptr_t), intent(in), optional :: cuda_stream
    type(eddy_model), intent(in), optional :: model
    logical, intent(in), optional :: model_apart, model_always
    integer :: outcome
    type(eddy_field) :: field
    outcome = describe_corners(EDDY_F32, storage_size(array)/8, shape(array, c_int64_t), corners_f32_2d(array), &
                               field, halo, component_axis)
    if (outcome /= EDDY_OK) return
    outcome = compress_field(compressor, field, bound, stream, fill, effort, codec, name, ranges, cuda_stream, model,&
        & model_apart, model_always)
  end function

  function decompress_f32_2d(compressor, stream, array, halo, component_axis, start, preview, &
                             cuda_stream) result(outcome)
    real(c_float), intent(inout), target :: array(:,:)
    integer, intent(in), optional :: halo(:), component_axis
    type(eddy_compressor), intent(in) :: compressor
    integer(c_int8_t), intent(in), contiguous, target :: stream(:)
    integer, intent(in), optional :: start(:), preview
    integer(c_intptr_t), intent(in), optional :: cuda_stream
    integer :: outcome
    type(eddy_field) :: field
    outcome = describe_corners(EDDY_F32, storage_size(array)/8, shape(array, c_int64_t), corners_f32_2d(array), &
                               field, halo, component_axis)
    if (outcome == EDDY_OK) outcome = decompress_field(compressor, stream, field, start, preview, cuda_stream)
  end function

  function compress_f32_3d(compressor, array, bound, stream, halo, component_axis, &
                           fill, effort, codec, name, ranges, cuda_stream, model, model_apart, model_always)&
                               & result(outcome)
    real(c_float), intent(in), target :: array(:,:,:)
    integer, intent(in), optional :: halo(:), component_axis
    type(eddy_compressor), intent(in) :: compressor
    type(eddy_bound), intent(in) :: bound
    integer(c_int8_t), allocatable, intent(inout) :: stream(:)
    real(c_double), intent(in), optional, target :: fill
    integer, intent(in), optional :: effort, codec
    character(*), intent(in), optional :: name
    type(eddy_range), intent(in), optional :: ranges(:)
    integer(c_intptr_t), intent(in), optional :: cuda_stream
    type(eddy_model), intent(in), optional :: model
    logical, intent(in), optional :: model_apart, model_always
    integer :: outcome
    type(eddy_field) :: field
    outcome = describe_corners(EDDY_F32, storage_size(array)/8, shape(array, c_int64_t), corners_f32_3d(array), &
                               field, halo, component_axis)
    if (outcome /= EDDY_OK) return
    outcome = compress_field(compressor, field, bound, stream, fill, effort, codec, name, ranges, cuda_stream, model,&
        & model_apart, model_always)
  end function

  function decompress_f32_3d(compressor, stream, array, halo, component_axis, start, preview, &
                             cuda_stream) result(outcome)
    real(c_float), intent(inout), target :: array(:,:,:)
    integer, intent(in), optional :: halo(:), component_axis
    type(eddy_compressor), intent(in) :: compressor
    integer(c_int8_t), intent(in), contiguous, target :: stream(:)
    integer, intent(in), optional :: start(:), preview
    integer(c_intptr_t), intent(in), optional :: cuda_stream
    integer :: outcome
    type(eddy_field) :: field
    outcome = describe_corners(EDDY_F32, storage_size(array)/8, shape(array, c_int64_t), corners_f32_3d(array), &
                               field, halo, component_axis)
    if (outcome == EDDY_OK) outcome = decompress_field(compressor, stream, field, start, preview, cuda_stream)
  end function

  function compress_f32_4d(compressor, array, bound, stream, halo, component_axis, &
                           fill, effort, codec, name, ranges, cuda_stream, model, model_apart, model_always)&
                               & result(outcome)
    real(c_float), intent(in), target :: array(:,:,:,:)
    integer, intent(in), optional :: halo(:), component_axis
    type(eddy_compressor), intent(in) :: compressor
    type(eddy_bound), intent(in) :: bound
    integer(c_int8_t), allocatable, intent(inout) :: stream(:)
    real(c_double), intent(in), optional, target :: fill
    integer, intent(in), optional :: effort, codec
    character(*), intent(in), optional :: name
    type(eddy_range), intent(in), optional :: ranges(:)
    integer(c_intptr_t), intent(in), optional :: cuda_stream
    type(eddy_model), intent(in), optional :: model
    logical, intent(in), optional :: model_apart, model_always
    integer :: outcome
    type(eddy_field) :: field
    outcome = describe_corners(EDDY_F32, storage_size(array)/8, shape(array, c_int64_t), corners_f32_4d(array), &
                               field, halo, component_axis)
    if (outcome /= EDDY_OK) return
    outcome = compress_field(compressor, field, bound, stream, fill, effort, codec, name, ranges, cuda_stream, model,&
        & model_apart, model_always)
  end function

  function decompress_f32_4d(compressor, stream, array, halo, component_axis, start, preview, &
                             cuda_stream) result(outcome)
    real(c_float), intent(inout), target :: array(:,:,:,:)
    integer, intent(in), optional :: halo(:), component_axis
    type(eddy_compressor), intent(in) :: compressor
    integer(c_int8_t), intent(in), contiguous, target :: stream(:)
    integer, intent(in), optional :: start(:), preview
    integer(c_intptr_t), intent(in), optional :: cuda_stream
    integer :: outcome
    type(eddy_field) :: field
    outcome = describe_corners(EDDY_F32, storage_size(array)/8, shape(array, c_int64_t), corners_f32_4d(array), &
                               field, halo, component_axis)
    if (outcome == EDDY_OK) outcome = decompress_field(compressor, stream, field, start, preview, cuda_stream)
  end function

  function compress_f64_1d(compressor, array, bound, stream, halo, component_axis, &
                           fill, effort, codec, name, ranges, cuda_stream, model, model_apart, model_always)&
                               & result(outcome)
    real(c_double), intent(in), target :: array(:)
    integer, intent(in), optional :: halo(:), component_axis
    type(eddy_compressor), intent(in) :: compressor
    type(eddy_bound), intent(in) :: bound
    integer(c_int8_t), allocatable, intent(inout) :: stream(:)
    real(c_double), intent(in), optional, target :: fill
    integer, intent(in), optional :: effort, codec
    character(*), intent(in), optional :: name
    type(eddy_range), intent(in), optional :: ranges(:)
    integer(c_intptr_t), intent(in), optional :: cuda_stream
    type(eddy_model), intent(in), optional :: model
    logical, intent(in), optional :: model_apart, model_always
    integer :: outcome
    type(eddy_field) :: field
    outcome = describe_corners(EDDY_F64, storage_size(array)/8, shape(array, c_int64_t), corners_f64_1d(array), &
                               field, halo, component_axis)
    if (outcome /= EDDY_OK) return
    outcome = compress_field(compressor, field, bound, stream, fill, effort, codec, name, ranges, cuda_stream, model,&
        & model_apart, model_always)
  end function

  function decompress_f64_1d(compressor, stream, array, halo, component_axis, start, preview, &
                             cuda_stream) result(outcome)
    real(c_double), intent(inout), target :: array(:)
    integer, intent(in), optional :: halo(:), component_axis
    type(eddy_compressor), intent(in) :: compressor
    integer(c_int8_t), intent(in), contiguous, target :: stream(:)
    integer, intent(in), optional :: start(:), preview
    integer(c_intptr_t), intent(in), optional :: cuda_stream
    integer :: outcome
    type(eddy_field) :: field
    outcome = describe_corners(EDDY_F64, storage_size(array)/8, shape(array, c_int64_t), corners_f64_1d(array), &
                               field, halo, component_axis)
    if (outcome == EDDY_OK) outcome = decompress_field(compressor, stream, field, start, preview, cuda_stream)
  end function

  function compress_f64_2d(compressor, array, bound, stream, halo, component_axis, &
                           fill, effort, codec, name, ranges, cuda_stream, model, model_apart, model_always)&
                               & result(outcome)
    real(c_double), intent(in), target :: array(:,:)
    integer, intent(in), optional :: halo(:), component_axis
    type(eddy_compressor), intent(in) :: compressor
    type(eddy_bound), intent(in) :: bound
    integer(c_int8_t), allocatable, intent(inout) :: stream(:)
    real(c_double), intent(in), optional, target :: fill
    integer, intent(in), optional :: effort, codec
    character(*), intent(in), optional :: name
    type(eddy_range), intent(in), optional :: ranges(:)
    integer(c_intptr_t), intent(in), optional :: cuda_stream
    type(eddy_model), intent(in), optional :: model
    logical, intent(in), optional :: model_apart, model_always
    integer :: outcome
    type(eddy_field) :: field
    outcome = describe_corners(EDDY_F64, storage_size(array)/8, shape(array, c_int64_t), corners_f64_2d(array), &
                               field, halo, component_axis)
    if (outcome /= EDDY_OK) return
    outcome = compress_field(compressor, field, bound, stream, fill, effort, codec, name, ranges, cuda_stream, model,&
        & model_apart, model_always)
  end function

  function decompress_f64_2d(compressor, stream, array, halo, component_axis, start, preview, &
                             cuda_stream) result(outcome)
    real(c_double), intent(inout), target :: array(:,:)
    integer, intent(in), optional :: halo(:), component_axis
    type(eddy_compressor), intent(in) :: compressor
    integer(c_int8_t), intent(in), contiguous, target :: stream(:)
    integer, intent(in), optional :: start(:), preview
    integer(c_intptr_t), intent(in), optional :: cuda_stream
    integer :: outcome
    type(eddy_field) :: field
    outcome = describe_corners(EDDY_F64, storage_size(array)/8, shape(array, c_int64_t), corners_f64_2d(array), &
                               field, halo, component_axis)
    if (outcome == EDDY_OK) outcome = decompress_field(compressor, stream, field, start, preview, cuda_stream)
  end function

  function compress_f64_3d(compressor, array, bound, stream, halo, component_axis, &
                           fill, effort, codec, name, ranges, cuda_stream, model, model_apart, model_always)&
                               & result(outcome)
    real(c_double), intent(in), target :: array(:,:,:)
    integer, intent(in), optional :: halo(:), component_axis
    type(eddy_compressor), intent(in) :: compressor
    type(eddy_bound), intent(in) :: bound
    integer(c_int8_t), allocatable, intent(inout) :: stream(:)
    real(c_double), intent(in), optional, target :: fill
    integer, intent(in), optional :: effort, codec
    character(*), intent(in), optional :: name
    type(eddy_range), intent(in), optional :: ranges(:)
    integer(c_intptr_t), intent(in), optional :: cuda_stream
    type(eddy_model), intent(in), optional :: model
    logical, intent(in), optional :: model_apart, model_always
    integer :: outcome
    type(eddy_field) :: field
    outcome = describe_corners(EDDY_F64, storage_size(array)/8, shape(array, c_int64_t), corners_f64_3d(array), &
                               field, halo, component_axis)
    if (outcome /= EDDY_OK) return
    outcome = compress_field(compressor, field, bound, stream, fill, effort, codec, name, ranges, cuda_stream, model,&
        & model_apart, model_always)
  end function

  function decompress_f64_3d(compressor, stream, array, halo, component_axis, start, preview, &
                             cuda_stream) result(outcome)
    real(c_double), intent(inout), target :: array(:,:,:)
    integer, intent(in), optional :: halo(:), component_axis
    type(eddy_compressor), intent(in) :: compressor
    integer(c_int8_t), intent(in), contiguous, target :: stream(:)
    integer, intent(in), optional :: start(:), preview
    integer(c_intptr_t), intent(in), optional :: cuda_stream
    integer :: outcome
    type(eddy_field) :: field
    outcome = describe_corners(EDDY_F64, storage_size(array)/8, shape(array, c_int64_t), corners_f64_3d(array), &
                               field, halo, component_axis)
    if (outcome == EDDY_OK) outcome = decompress_field(compressor, stream, field, start, preview, cuda_stream)
  end function

  function compress_f64_4d(compressor, array, bound, stream, halo, component_axis, &
                           fill, effort, codec, name, ranges, cuda_stream, model, model_apart, model_always)&
                               & result(outcome)
    real(c_double), intent(in), target :: array(:,:,:,:)
    integer, intent(in), optional :: halo(:), component_axis
    type(eddy_compressor), intent(in) :: compressor
    type(eddy_bound), intent(in) :: bound
    integer(c_int8_t), allocatable, intent(inout) :: stream(:)
    real(c_double), intent(in), optional, target :: fill
    integer, intent(in), optional :: effort, codec
    character(*), intent(in), optional :: name
    type(eddy_range), intent(in), optional :: ranges(:)
    integer(c_intptr_t), intent(in), optional :: cuda_stream
    type(eddy_model), intent(in), optional :: model
    logical, intent(in), optional :: model_apart, model_always
    integer :: outcome
    type(eddy_field) :: field
    outcome = describe_corners(EDDY_F64, storage_size(array)/8, shape(array, c_int64_t), corners_f64_4d(array), &
                               field, halo, component_axis)
    if (outcome /= EDDY_OK) return
    outcome = compress_field(compressor, field, bound, stream, fill, effort, codec, name, ranges, cuda_stream, model,&
        & model_apart, model_always)
  end function

  function decompress_f64_4d(compressor, stream, array, halo, component_axis, start, preview, &
                             cuda_stream) result(outcome)
    real(c_double), intent(inout), target :: array(:,:,:,:)
    integer, intent(in), optional :: halo(:), component_axis
    type(eddy_compressor), intent(in) :: compressor
    integer(c_int8_t), intent(in), contiguous, target :: stream(:)
    integer, intent(in), optional :: start(:), preview
    integer(c_intptr_t), intent(in), optional :: cuda_stream
    integer :: outcome
    type(eddy_field) :: field
    outcome = describe_corners(EDDY_F64, storage_size(array)/8, shape(array, c_int64_t), corners_f64_4d(array), &
                               field, halo, component_axis)
    if (outcome == EDDY_OK) outcome = decompress_field(compressor, stream, field, start, preview, cuda_stream)
  end function

  function eddy_verify(compressor, stream) result(outcome)
    type(eddy_compressor), intent(in) :: compressor
    integer(c_int8_t), intent(in), contiguous, target :: stream(:)
    integer :: outcome
    outcome = c_eddy_verify(compressor%handle, first_byte(stream), size(stream, kind=c_size_t))
  end function

  function eddy_read_info(stream, info) result(outcome)
    integer(c_int8_t), intent(in), contiguous, target :: stream(:)
    type(eddy_info), intent(out), target :: info
    integer :: outcome
    outcome = c_eddy_read_info(first_byte(stream), size(stream, kind=c_size_t), c_loc(info))
  end function

  ! `component` counts from one.
  function eddy_read_component_info(stream, component, range, max_error) result(outcome)
    integer(c_int8_t), intent(in), contiguous, target :: stream(:)
    integer, intent(in) :: component
    type(eddy_range), intent(out), target :: range
    real(c_double), intent(out), target :: max_error
    integer :: outcome
    outcome = c_eddy_read_component_info(first_byte(stream), size(stream, kind=c_size_t), component - 1, &
                                         c_loc(range), c_loc(max_error))
  end function

  ! Without `comm`, for one process.
  function open_with_handle(checkpoint, directory, comm, &
      every_steps, every_seconds, wall_seconds, keep, overrides, effort, read_only, &
      threads, cuda_stream, scratch_limit, train) result(outcome)
    integer, intent(in), optional :: comm
    type(eddy_checkpoint), intent(out), target :: checkpoint
    character(*), intent(in) :: directory
    integer, intent(in), optional :: every_steps, keep, effort, threads
    real(c_double), intent(in), optional :: every_seconds, wall_seconds, train
    character(*), intent(in), optional :: overrides
    logical, intent(in), optional :: read_only
    integer(c_intptr_t), intent(in), optional :: cuda_stream
    integer(c_int64_t), intent(in), optional :: scratch_limit
    integer :: outcome
    type(eddy_checkpoint_settings), target :: settings
    type(eddy_execution), target :: execution
    character(kind=c_char), allocatable, target :: directory_text(:), overrides_text(:)
    type(c_ptr) :: path
    settings = eddy_checkpoint_settings()
    if (present(every_steps)) settings%every_steps = every_steps
    if (present(every_seconds)) settings%every_seconds = every_seconds
    if (present(wall_seconds)) settings%wall_seconds = wall_seconds
    if (present(keep)) settings%keep = keep
    if (present(effort)) settings%effort = effort
    if (present(train)) settings%train = train
    if (present(read_only)) settings%read_only = merge(1, 0, read_only)
    call to_c_text(overrides, overrides_text, settings%overrides)
    call to_c_text(directory, directory_text, path)
    execution = execution_of(threads, cuda_stream, scratch_limit)
    if (present(comm)) then
      outcome = c_eddy_checkpoint_open_mpi(comm, path, c_loc(settings), c_loc(execution), c_loc(checkpoint))
    else
      outcome = c_eddy_checkpoint_open(path, c_loc(settings), c_loc(execution), c_loc(checkpoint))
    end if
  end function

  function open_with_f08(checkpoint, directory, comm, &
      every_steps, every_seconds, wall_seconds, keep, overrides, effort, read_only, &
      threads, cuda_stream, scratch_limit, train) result(outcome)
    type(MPI_Comm), intent(in) :: comm
    type(eddy_checkpoint), intent(out), target :: checkpoint
    character(*), intent(in) :: directory
    integer, intent(in), optional :: every_steps, keep, effort, threads
    real(c_double), intent(in), optional :: every_seconds, wall_seconds, train
    character(*), intent(in), optional :: overrides
    logical, intent(in), optional :: read_only
    integer(c_intptr_t), intent(in), optional :: cuda_stream
    integer(c_int64_t), intent(in), optional :: scratch_limit
    integer :: outcome
    outcome = open_with_handle(checkpoint, directory, comm%MPI_VAL, &
      every_steps, every_seconds, wall_seconds, keep, overrides, effort, read_only, &
      threads, cuda_stream, scratch_limit, train)
  end function

  ! `start` is the global index, counted from one, of the first cell that is no ghost.
  function eddy_checkpoint_register(checkpoint, name, field, global_shape, start, bound, fill, spacing, origin) &
      result(outcome)
    type(eddy_checkpoint), intent(in) :: checkpoint
    character(*), intent(in) :: name
    integer :: outcome
    type(eddy_field), intent(in), target :: field
    integer, intent(in), optional :: global_shape(:), start(:)
    type(eddy_bound), intent(in), optional :: bound
    real(c_double), intent(in), optional, target :: fill
    real(c_double), intent(in), optional :: spacing(:), origin(:)
    type(eddy_variable), target :: variable
    character(kind=c_char), allocatable, target :: name_text(:)
    type(c_ptr) :: c_name
    outcome = EDDY_INVALID_ARGUMENT
    if (was_refused([field])) return
    variable = eddy_variable()
    if (present(global_shape)) then
      if (size(global_shape) /= min(field%dimensions, 3)) then
        outcome = eddy_refuse('`global_shape` needs one number for each axis other than the components''')
        return
      end if
      variable%global_shape(:size(global_shape)) = global_shape
    end if
    if (present(start)) then
      if (size(start) /= min(field%dimensions, 3)) then
        outcome = eddy_refuse('`start` needs one number for each axis other than the components''')
        return
      end if
      variable%start(:size(start)) = start - 1
    end if
    if (present(spacing)) then
      if (size(spacing) /= min(field%dimensions, 3)) then
        outcome = eddy_refuse('`spacing` needs one number for each axis other than the components''')
        return
      end if
      variable%spacing(:size(spacing)) = spacing
    end if
    if (present(origin)) then
      if (size(origin) /= min(field%dimensions, 3)) then
        outcome = eddy_refuse('`origin` needs one number for each axis other than the components''')
        return
      end if
      variable%origin(:size(origin)) = origin
    end if
    if (any(variable%start < 0)) then
      outcome = eddy_refuse('`start` counts from 1')
      return
    end if
    if (present(bound)) variable%bound = bound
    if (present(fill)) variable%fill = c_loc(fill)
    call to_c_text(name, name_text, c_name)
    outcome = c_eddy_checkpoint_register(checkpoint%handle, c_name, c_loc(field), c_loc(variable))
  end function

  ! Whether eddy_array refused one of these, and left the cause as the last error.
  logical function was_refused(fields)
    type(eddy_field), intent(in) :: fields(:)
    was_refused = any(fields%dtype == 0 .and. fields%dimensions == 0)
    if (was_refused) was_refused = len(eddy_last_error()) > 0
  end function

  ! Without `name`, from the latest checkpoint. If there is none, info%found is zero and the arrays are untouched.
  function eddy_checkpoint_restart(checkpoint, fields, info, name) result(outcome)
    type(eddy_checkpoint), intent(in) :: checkpoint
    type(eddy_field), intent(in), contiguous, target :: fields(:)
    integer :: outcome
    type(eddy_restart_info), intent(out), target :: info
    character(*), intent(in), optional :: name
    character(:), allocatable :: cause
    type(c_ptr) :: first
    character(kind=c_char), allocatable, target :: name_text(:)
    type(c_ptr) :: c_name
    call to_c_text(name, name_text, c_name)
    cause = ''
    if (was_refused(fields)) cause = eddy_last_error()
    first = c_null_ptr
    if (size(fields) > 0) first = c_loc(fields(1))
    outcome = c_eddy_checkpoint_restart(checkpoint%handle, c_name, first, size(fields, kind=c_int64_t), c_loc(info))
    if (outcome == EDDY_INVALID_ARGUMENT .and. len(cause) > 0) outcome = eddy_refuse(cause)
  end function

  ! `saved` becomes EDDY_NOT_DUE, EDDY_SAVED or EDDY_OUT_OF_TIME.
  function step_i64(checkpoint, step, time, fields, saved, cuda_stream) result(outcome)
    type(eddy_checkpoint), intent(in) :: checkpoint
    type(eddy_field), intent(in), contiguous, target :: fields(:)
    integer :: outcome
    integer(c_int64_t), intent(in) :: step
    real(c_double), intent(in) :: time
    integer(c_int32_t), intent(out), optional :: saved
    integer(c_intptr_t), intent(in), optional :: cuda_stream
    character(:), allocatable :: cause
    type(c_ptr) :: first
    integer(c_int32_t), target :: done
    ! This fails only for a handle that the call below refuses too.
    if (present(cuda_stream)) outcome = eddy_checkpoint_set_stream(checkpoint, cuda_stream)
    done = EDDY_NOT_DUE
    cause = ''
    if (was_refused(fields)) cause = eddy_last_error()
    first = c_null_ptr
    if (size(fields) > 0) first = c_loc(fields(1))
    outcome = c_eddy_checkpoint_step(checkpoint%handle, step, time, first, size(fields, kind=c_int64_t), c_loc(done))
    if (outcome == EDDY_INVALID_ARGUMENT .and. len(cause) > 0) outcome = eddy_refuse(cause)
    if (present(saved)) saved = done
  end function

  function step_i32(checkpoint, step, time, fields, saved, cuda_stream) result(outcome)
    type(eddy_checkpoint), intent(in) :: checkpoint
    type(eddy_field), intent(in), contiguous, target :: fields(:)
    integer :: outcome
    integer(c_int32_t), intent(in) :: step
    real(c_double), intent(in) :: time
    integer(c_int32_t), intent(out), optional :: saved
    integer(c_intptr_t), intent(in), optional :: cuda_stream
    outcome = step_i64(checkpoint, int(step, c_int64_t), time, fields, saved, cuda_stream)
  end function

  function due_i32(checkpoint, step, due) result(outcome)
    type(eddy_checkpoint), intent(in) :: checkpoint
    integer(c_int32_t), intent(in) :: step
    logical, intent(out) :: due
    integer :: outcome
    logical(c_bool), target :: answer
    answer = .false.
    outcome = c_eddy_checkpoint_due(checkpoint%handle, int(step, c_int64_t), c_loc(answer))
    due = answer
  end function

  function due_i64(checkpoint, step, due) result(outcome)
    type(eddy_checkpoint), intent(in) :: checkpoint
    integer(c_int64_t), intent(in) :: step
    logical, intent(out) :: due
    integer :: outcome
    logical(c_bool), target :: answer
    answer = .false.
    outcome = c_eddy_checkpoint_due(checkpoint%handle, int(step, c_int64_t), c_loc(answer))
    due = answer
  end function

  function set_f32(checkpoint, name, value) result(outcome)
    type(eddy_checkpoint), intent(in) :: checkpoint
    character(*), intent(in) :: name
    integer :: outcome
    real(c_float), intent(in) :: value
    outcome = eddy_checkpoint_set_real(checkpoint, name, real(value, c_double))
  end function

  function set_i32(checkpoint, name, value) result(outcome)
    type(eddy_checkpoint), intent(in) :: checkpoint
    character(*), intent(in) :: name
    integer :: outcome
    integer(c_int32_t), intent(in) :: value
    outcome = eddy_checkpoint_set_integer(checkpoint, name, int(value, c_int64_t))
  end function

  function set_text(checkpoint, name, value) result(outcome)
    type(eddy_checkpoint), intent(in) :: checkpoint
    character(*), intent(in) :: name
    integer :: outcome
    character(*), intent(in) :: value
    outcome = eddy_checkpoint_set_text(checkpoint, name, value)
  end function

  function get_f64(checkpoint, name, value) result(outcome)
    type(eddy_checkpoint), intent(in) :: checkpoint
    character(*), intent(in) :: name
    integer :: outcome
    real(c_double), intent(inout) :: value
    outcome = eddy_checkpoint_get_real(checkpoint, name, value)
  end function

  function get_f32(checkpoint, name, value) result(outcome)
    type(eddy_checkpoint), intent(in) :: checkpoint
    character(*), intent(in) :: name
    integer :: outcome
    real(c_float), intent(inout) :: value
    real(c_double) :: wide
    wide = 0
    outcome = get_f64(checkpoint, name, wide)
    if (wide > huge(value) .or. wide < -huge(value)) then
      outcome = eddy_refuse('the value of '//trim(name)//' does not fit 32 bits')
    end if
    if (outcome == EDDY_OK) value = real(wide, c_float)
  end function

  function get_i64(checkpoint, name, value) result(outcome)
    type(eddy_checkpoint), intent(in) :: checkpoint
    character(*), intent(in) :: name
    integer :: outcome
    integer(c_int64_t), intent(inout) :: value
    outcome = eddy_checkpoint_get_integer(checkpoint, name, value)
  end function

  function get_i32(checkpoint, name, value) result(outcome)
    type(eddy_checkpoint), intent(in) :: checkpoint
    character(*), intent(in) :: name
    integer :: outcome
    integer(c_int32_t), intent(inout) :: value
    integer(c_int64_t) :: wide
    wide = 0
    outcome = get_i64(checkpoint, name, wide)
    if (wide > huge(value) .or. wide < -huge(value) - 1_c_int64_t) then
      outcome = eddy_refuse('the value of '//trim(name)//' does not fit 32 bits')
    end if
    if (outcome == EDDY_OK) value = int(wide, c_int32_t)
  end function

  function eddy_checkpoint_get_text(checkpoint, name, value) result(outcome)
    type(eddy_checkpoint), intent(in) :: checkpoint
    character(*), intent(in) :: name
    integer :: outcome
    character(:), allocatable, intent(inout) :: value
    character(kind=c_char), allocatable, target :: letters(:)
    integer(c_size_t), target :: bytes
    character(kind=c_char), allocatable, target :: name_text(:)
    type(c_ptr) :: c_name
    call to_c_text(name, name_text, c_name)
    bytes = 0
    outcome = c_eddy_checkpoint_get_text(checkpoint%handle, c_name, c_null_ptr, 0_c_size_t, c_loc(bytes))
    if (outcome /= EDDY_OK .and. outcome /= EDDY_BUFFER_TOO_SMALL) return
    allocate (letters(bytes + 1), source=c_null_char)
    outcome = c_eddy_checkpoint_get_text(checkpoint%handle, c_name, c_loc(letters), (bytes), c_loc(bytes))
    if (outcome == EDDY_OK) value = from_c_text(c_loc(letters))
  end function

  ! For an array of any type, pass transfer(array, [0_int8]).
  function eddy_checkpoint_set_bytes(checkpoint, name, stream) result(outcome)
    type(eddy_checkpoint), intent(in) :: checkpoint
    character(*), intent(in) :: name
    integer :: outcome
    integer(c_int8_t), intent(in), contiguous, target :: stream(:)
    character(kind=c_char), allocatable, target :: name_text(:)
    type(c_ptr) :: c_name
    call to_c_text(name, name_text, c_name)
    outcome = c_eddy_checkpoint_set_bytes(checkpoint%handle, c_name, first_byte(stream), size(stream, kind=c_size_t))
  end function

  ! `rank` is an MPI rank of the run that wrote the checkpoint, counted from zero.
  function eddy_checkpoint_get_bytes(checkpoint, name, rank, stream) result(outcome)
    type(eddy_checkpoint), intent(in) :: checkpoint
    character(*), intent(in) :: name
    integer :: outcome
    integer, intent(in) :: rank
    integer(c_int8_t), allocatable, intent(inout) :: stream(:)
    integer(c_int8_t), allocatable, target :: room(:)
    integer(c_size_t), target :: bytes
    integer(c_int64_t) :: writer
    character(kind=c_char), allocatable, target :: name_text(:)
    type(c_ptr) :: c_name
    call to_c_text(name, name_text, c_name)
    writer = rank
    bytes = 0
    outcome = c_eddy_checkpoint_get_bytes(checkpoint%handle, c_name, writer, c_null_ptr, 0_c_size_t, c_loc(bytes))
    if (outcome /= EDDY_OK .and. outcome /= EDDY_BUFFER_TOO_SMALL) return
    allocate (room(bytes))
    outcome = c_eddy_checkpoint_get_bytes(checkpoint%handle, c_name, writer, first_byte(room), (bytes), c_loc(bytes))
    if (outcome == EDDY_OK) call move_alloc(room, stream)
  end function

  ! `start` counts from one.
  function eddy_euler_region(solver, start, shape) result(outcome)
    type(eddy_euler), intent(in) :: solver
    integer, intent(out) :: start(3), shape(3)
    integer :: outcome
    integer(c_int64_t), target :: from_zero(3), extents(3)
    from_zero = 0
    extents = 0
    outcome = c_eddy_euler_region(solver%handle, c_loc(from_zero), c_loc(extents))
    start = int(from_zero) + 1
    shape = int(extents)
  end function

  function eddy_checkpoint_close(checkpoint) result(outcome)
    type(eddy_checkpoint), intent(inout) :: checkpoint
    integer :: outcome
    outcome = c_eddy_checkpoint_close(checkpoint%handle)
    checkpoint%handle = c_null_ptr
  end function

  function eddy_checkpoint_unregister_all(checkpoint) result(outcome)
    type(eddy_checkpoint), intent(in) :: checkpoint
    integer :: outcome
    outcome = c_eddy_checkpoint_unregister_all(checkpoint%handle)
  end function

  function eddy_checkpoint_request(checkpoint) result(outcome)
    type(eddy_checkpoint), intent(in) :: checkpoint
    integer :: outcome
    outcome = c_eddy_checkpoint_request(checkpoint%handle)
  end function

  function eddy_checkpoint_wait(checkpoint) result(outcome)
    type(eddy_checkpoint), intent(in) :: checkpoint
    integer :: outcome
    outcome = c_eddy_checkpoint_wait(checkpoint%handle)
  end function

  function eddy_checkpoint_set_stream(checkpoint, cuda_stream) result(outcome)
    type(eddy_checkpoint), intent(in) :: checkpoint
    integer(c_intptr_t), intent(in), optional :: cuda_stream
    integer :: outcome
    outcome = c_eddy_checkpoint_set_stream(checkpoint%handle, stream_pointer(cuda_stream))
  end function

  function eddy_checkpoint_set_real(checkpoint, name, value) result(outcome)
    type(eddy_checkpoint), intent(in) :: checkpoint
    character(*), intent(in), optional :: name
    real(c_double), intent(in) :: value
    integer :: outcome
    character(kind=c_char), allocatable, target :: name_text(:)
    type(c_ptr) :: name_pointer
    call to_c_text(name, name_text, name_pointer)
    outcome = c_eddy_checkpoint_set_real(checkpoint%handle, name_pointer, value)
  end function

  function eddy_checkpoint_set_integer(checkpoint, name, value) result(outcome)
    type(eddy_checkpoint), intent(in) :: checkpoint
    character(*), intent(in), optional :: name
    integer(c_int64_t), intent(in) :: value
    integer :: outcome
    character(kind=c_char), allocatable, target :: name_text(:)
    type(c_ptr) :: name_pointer
    call to_c_text(name, name_text, name_pointer)
    outcome = c_eddy_checkpoint_set_integer(checkpoint%handle, name_pointer, value)
  end function

  function eddy_checkpoint_set_text(checkpoint, name, value) result(outcome)
    type(eddy_checkpoint), intent(in) :: checkpoint
    character(*), intent(in), optional :: name
    character(*), intent(in), optional :: value
    integer :: outcome
    character(kind=c_char), allocatable, target :: name_text(:)
    type(c_ptr) :: name_pointer
    character(kind=c_char), allocatable, target :: value_text(:)
    type(c_ptr) :: value_pointer
    call to_c_text(name, name_text, name_pointer)
    call to_c_text(value, value_text, value_pointer)
    outcome = c_eddy_checkpoint_set_text(checkpoint%handle, name_pointer, value_pointer)
  end function

  function eddy_checkpoint_get_real(checkpoint, name, value) result(outcome)
    type(eddy_checkpoint), intent(in) :: checkpoint
    character(*), intent(in), optional :: name
    real(c_double), intent(inout), optional, target :: value
    integer :: outcome
    character(kind=c_char), allocatable, target :: name_text(:)
    type(c_ptr) :: name_pointer
    type(c_ptr) :: value_pointer
    call to_c_text(name, name_text, name_pointer)
    value_pointer = c_null_ptr
    if (present(value)) value_pointer = c_loc(value)
    outcome = c_eddy_checkpoint_get_real(checkpoint%handle, name_pointer, value_pointer)
  end function

  function eddy_checkpoint_get_integer(checkpoint, name, value) result(outcome)
    type(eddy_checkpoint), intent(in) :: checkpoint
    character(*), intent(in), optional :: name
    integer(c_int64_t), intent(inout), optional, target :: value
    integer :: outcome
    character(kind=c_char), allocatable, target :: name_text(:)
    type(c_ptr) :: name_pointer
    type(c_ptr) :: value_pointer
    call to_c_text(name, name_text, name_pointer)
    value_pointer = c_null_ptr
    if (present(value)) value_pointer = c_loc(value)
    outcome = c_eddy_checkpoint_get_integer(checkpoint%handle, name_pointer, value_pointer)
  end function

  function eddy_checkpoint_variable_info(checkpoint, name, info) result(outcome)
    type(eddy_checkpoint), intent(in) :: checkpoint
    character(*), intent(in), optional :: name
    type(eddy_variable_info), intent(inout), optional, target :: info
    integer :: outcome
    character(kind=c_char), allocatable, target :: name_text(:)
    type(c_ptr) :: name_pointer
    type(c_ptr) :: info_pointer
    call to_c_text(name, name_text, name_pointer)
    info_pointer = c_null_ptr
    if (present(info)) info_pointer = c_loc(info)
    outcome = c_eddy_checkpoint_variable_info(checkpoint%handle, name_pointer, info_pointer)
  end function

  function eddy_compressor_destroy(compressor) result(outcome)
    type(eddy_compressor), intent(inout) :: compressor
    integer :: outcome
    outcome = c_eddy_compressor_destroy(compressor%handle)
    compressor%handle = c_null_ptr
  end function

  function eddy_compressor_set_stream(compressor, cuda_stream) result(outcome)
    type(eddy_compressor), intent(in) :: compressor
    integer(c_intptr_t), intent(in), optional :: cuda_stream
    integer :: outcome
    outcome = c_eddy_compressor_set_stream(compressor%handle, stream_pointer(cuda_stream))
  end function

  function eddy_compressor_add_model(compressor, model) result(outcome)
    type(eddy_compressor), intent(in) :: compressor
    type(eddy_model), intent(in) :: model
    integer :: outcome
    outcome = c_eddy_compressor_add_model(compressor%handle, model%handle)
  end function

  function eddy_max_stream_bytes(field, capacity) result(outcome)
    type(eddy_field), intent(in), optional, target :: field
    integer(c_size_t), intent(inout), optional, target :: capacity
    integer :: outcome
    type(c_ptr) :: field_pointer
    type(c_ptr) :: capacity_pointer
    field_pointer = c_null_ptr
    if (present(field)) field_pointer = c_loc(field)
    capacity_pointer = c_null_ptr
    if (present(capacity)) capacity_pointer = c_loc(capacity)
    outcome = c_eddy_max_stream_bytes(field_pointer, capacity_pointer)
  end function

  function eddy_find_ranges(compressor, field, fill, ranges) result(outcome)
    type(eddy_compressor), intent(in) :: compressor
    type(eddy_field), intent(in), optional, target :: field
    real(c_double), intent(in), optional, target :: fill
    type(eddy_range), intent(inout), optional, target :: ranges(*)
    integer :: outcome
    type(c_ptr) :: field_pointer
    type(c_ptr) :: fill_pointer
    type(c_ptr) :: ranges_pointer
    field_pointer = c_null_ptr
    if (present(field)) field_pointer = c_loc(field)
    fill_pointer = c_null_ptr
    if (present(fill)) fill_pointer = c_loc(fill)
    ranges_pointer = c_null_ptr
    if (present(ranges)) ranges_pointer = c_loc(ranges)
    outcome = c_eddy_find_ranges(compressor%handle, field_pointer, fill_pointer, ranges_pointer)
  end function

  function eddy_device_count(count) result(outcome)
    integer(c_int32_t), intent(inout), optional, target :: count
    integer :: outcome
    type(c_ptr) :: count_pointer
    count_pointer = c_null_ptr
    if (present(count)) count_pointer = c_loc(count)
    outcome = c_eddy_device_count(count_pointer)
  end function

  function eddy_device_allocate(device, bytes, pointer) result(outcome)
    integer(c_int32_t), intent(in) :: device
    integer(c_size_t), intent(in) :: bytes
    type(c_ptr), intent(inout), optional, target :: pointer
    integer :: outcome
    type(c_ptr) :: pointer_pointer
    pointer_pointer = c_null_ptr
    if (present(pointer)) pointer_pointer = c_loc(pointer)
    outcome = c_eddy_device_allocate(device, bytes, pointer_pointer)
  end function

  function eddy_device_free(pointer) result(outcome)
    type(c_ptr), value :: pointer
    integer :: outcome
    outcome = c_eddy_device_free(pointer)
  end function

  function eddy_copy(to, from, bytes, cuda_stream) result(outcome)
    type(c_ptr), value :: to
    type(c_ptr), value :: from
    integer(c_size_t), intent(in) :: bytes
    integer(c_intptr_t), intent(in), optional :: cuda_stream
    integer :: outcome
    outcome = c_eddy_copy(to, from, bytes, stream_pointer(cuda_stream))
  end function

  function eddy_model_load(path, model) result(outcome)
    character(*), intent(in), optional :: path
    type(eddy_model), intent(inout), optional, target :: model
    integer :: outcome
    character(kind=c_char), allocatable, target :: path_text(:)
    type(c_ptr) :: path_pointer
    type(c_ptr) :: model_pointer
    call to_c_text(path, path_text, path_pointer)
    model_pointer = c_null_ptr
    if (present(model)) model_pointer = c_loc(model)
    outcome = c_eddy_model_load(path_pointer, model_pointer)
  end function

  function eddy_model_save(model, path) result(outcome)
    type(eddy_model), intent(in) :: model
    character(*), intent(in), optional :: path
    integer :: outcome
    character(kind=c_char), allocatable, target :: path_text(:)
    type(c_ptr) :: path_pointer
    call to_c_text(path, path_text, path_pointer)
    outcome = c_eddy_model_save(model%handle, path_pointer)
  end function

  function eddy_model_destroy(model) result(outcome)
    type(eddy_model), intent(inout) :: model
    integer :: outcome
    outcome = c_eddy_model_destroy(model%handle)
    model%handle = c_null_ptr
  end function

  function eddy_physics_create(execution, physics) result(outcome)
    type(eddy_execution), intent(in), optional, target :: execution
    type(eddy_physics), intent(inout), optional, target :: physics
    integer :: outcome
    type(c_ptr) :: execution_pointer
    type(c_ptr) :: physics_pointer
    execution_pointer = c_null_ptr
    if (present(execution)) execution_pointer = c_loc(execution)
    physics_pointer = c_null_ptr
    if (present(physics)) physics_pointer = c_loc(physics)
    outcome = c_eddy_physics_create(execution_pointer, physics_pointer)
  end function

  function eddy_physics_destroy(physics) result(outcome)
    type(eddy_physics), intent(inout) :: physics
    integer :: outcome
    outcome = c_eddy_physics_destroy(physics%handle)
    physics%handle = c_null_ptr
  end function

  function eddy_derive(physics, quantity, velocity, stencil, derived) result(outcome)
    type(eddy_physics), intent(in) :: physics
    integer(c_int32_t), intent(in) :: quantity
    type(eddy_field), intent(in), optional, target :: velocity
    type(eddy_stencil), intent(in), optional, target :: stencil
    type(eddy_field), intent(in), optional, target :: derived
    integer :: outcome
    type(c_ptr) :: velocity_pointer
    type(c_ptr) :: stencil_pointer
    type(c_ptr) :: derived_pointer
    velocity_pointer = c_null_ptr
    if (present(velocity)) velocity_pointer = c_loc(velocity)
    stencil_pointer = c_null_ptr
    if (present(stencil)) stencil_pointer = c_loc(stencil)
    derived_pointer = c_null_ptr
    if (present(derived)) derived_pointer = c_loc(derived)
    outcome = c_eddy_derive(physics%handle, quantity, velocity_pointer, stencil_pointer, derived_pointer)
  end function

  function eddy_measure_flow(physics, velocity, stencil, statistics) result(outcome)
    type(eddy_physics), intent(in) :: physics
    type(eddy_field), intent(in), optional, target :: velocity
    type(eddy_stencil), intent(in), optional, target :: stencil
    type(eddy_flow_statistics), intent(inout), optional, target :: statistics
    integer :: outcome
    type(c_ptr) :: velocity_pointer
    type(c_ptr) :: stencil_pointer
    type(c_ptr) :: statistics_pointer
    velocity_pointer = c_null_ptr
    if (present(velocity)) velocity_pointer = c_loc(velocity)
    stencil_pointer = c_null_ptr
    if (present(stencil)) stencil_pointer = c_loc(stencil)
    statistics_pointer = c_null_ptr
    if (present(statistics)) statistics_pointer = c_loc(statistics)
    outcome = c_eddy_measure_flow(physics%handle, velocity_pointer, stencil_pointer, statistics_pointer)
  end function

  function eddy_compare(physics, original, decoded, fill, errors) result(outcome)
    type(eddy_physics), intent(in) :: physics
    type(eddy_field), intent(in), optional, target :: original
    type(eddy_field), intent(in), optional, target :: decoded
    real(c_double), intent(in), optional, target :: fill
    type(eddy_error_statistics), intent(inout), optional, target :: errors(*)
    integer :: outcome
    type(c_ptr) :: original_pointer
    type(c_ptr) :: decoded_pointer
    type(c_ptr) :: fill_pointer
    type(c_ptr) :: errors_pointer
    original_pointer = c_null_ptr
    if (present(original)) original_pointer = c_loc(original)
    decoded_pointer = c_null_ptr
    if (present(decoded)) decoded_pointer = c_loc(decoded)
    fill_pointer = c_null_ptr
    if (present(fill)) fill_pointer = c_loc(fill)
    errors_pointer = c_null_ptr
    if (present(errors)) errors_pointer = c_loc(errors)
    outcome = c_eddy_compare(physics%handle, original_pointer, decoded_pointer, fill_pointer, errors_pointer)
  end function

  function eddy_reconstructor_create(setup, execution, reconstructor) result(outcome)
    type(eddy_reconstructor_setup), intent(in), optional, target :: setup
    type(eddy_execution), intent(in), optional, target :: execution
    type(eddy_reconstructor), intent(inout), optional, target :: reconstructor
    integer :: outcome
    type(c_ptr) :: setup_pointer
    type(c_ptr) :: execution_pointer
    type(c_ptr) :: reconstructor_pointer
    setup_pointer = c_null_ptr
    if (present(setup)) setup_pointer = c_loc(setup)
    execution_pointer = c_null_ptr
    if (present(execution)) execution_pointer = c_loc(execution)
    reconstructor_pointer = c_null_ptr
    if (present(reconstructor)) reconstructor_pointer = c_loc(reconstructor)
    outcome = c_eddy_reconstructor_create(setup_pointer, execution_pointer, reconstructor_pointer)
  end function

  function eddy_reconstructor_create_mpi(communicator, setup, execution, reconstructor) result(outcome)
    integer(c_int32_t), intent(in) :: communicator
    type(eddy_reconstructor_setup), intent(in), optional, target :: setup
    type(eddy_execution), intent(in), optional, target :: execution
    type(eddy_reconstructor), intent(inout), optional, target :: reconstructor
    integer :: outcome
    type(c_ptr) :: setup_pointer
    type(c_ptr) :: execution_pointer
    type(c_ptr) :: reconstructor_pointer
    setup_pointer = c_null_ptr
    if (present(setup)) setup_pointer = c_loc(setup)
    execution_pointer = c_null_ptr
    if (present(execution)) execution_pointer = c_loc(execution)
    reconstructor_pointer = c_null_ptr
    if (present(reconstructor)) reconstructor_pointer = c_loc(reconstructor)
    outcome = c_eddy_reconstructor_create_mpi(communicator, setup_pointer, execution_pointer, reconstructor_pointer)
  end function

  function eddy_reconstructor_destroy(reconstructor) result(outcome)
    type(eddy_reconstructor), intent(inout) :: reconstructor
    integer :: outcome
    outcome = c_eddy_reconstructor_destroy(reconstructor%handle)
    reconstructor%handle = c_null_ptr
  end function

  function eddy_sample(reconstructor, full, sparse, sampling) result(outcome)
    type(eddy_reconstructor), intent(in) :: reconstructor
    type(eddy_field), intent(in), optional, target :: full
    type(eddy_field), intent(in), optional, target :: sparse
    type(eddy_sampling), intent(in), optional, target :: sampling
    integer :: outcome
    type(c_ptr) :: full_pointer
    type(c_ptr) :: sparse_pointer
    type(c_ptr) :: sampling_pointer
    full_pointer = c_null_ptr
    if (present(full)) full_pointer = c_loc(full)
    sparse_pointer = c_null_ptr
    if (present(sparse)) sparse_pointer = c_loc(sparse)
    sampling_pointer = c_null_ptr
    if (present(sampling)) sampling_pointer = c_loc(sampling)
    outcome = c_eddy_sample(reconstructor%handle, full_pointer, sparse_pointer, sampling_pointer)
  end function

  function eddy_reconstruct(reconstructor, field, later, dt, how, uncertainty) result(outcome)
    type(eddy_reconstructor), intent(in) :: reconstructor
    type(eddy_field), intent(in), optional, target :: field
    type(eddy_field), intent(in), optional, target :: later
    real(c_double), intent(in) :: dt
    type(eddy_reconstruction), intent(in), optional, target :: how
    type(eddy_field), intent(in), optional, target :: uncertainty
    integer :: outcome
    type(c_ptr) :: field_pointer
    type(c_ptr) :: later_pointer
    type(c_ptr) :: how_pointer
    type(c_ptr) :: uncertainty_pointer
    field_pointer = c_null_ptr
    if (present(field)) field_pointer = c_loc(field)
    later_pointer = c_null_ptr
    if (present(later)) later_pointer = c_loc(later)
    how_pointer = c_null_ptr
    if (present(how)) how_pointer = c_loc(how)
    uncertainty_pointer = c_null_ptr
    if (present(uncertainty)) uncertainty_pointer = c_loc(uncertainty)
    outcome = c_eddy_reconstruct(reconstructor%handle, field_pointer, later_pointer, dt, how_pointer,&
        & uncertainty_pointer)
  end function

  function eddy_reconstructor_train(reconstructor, field, later, dt, sampling, seconds, progress) result(outcome)
    type(eddy_reconstructor), intent(in) :: reconstructor
    type(eddy_field), intent(in), optional, target :: field
    type(eddy_field), intent(in), optional, target :: later
    real(c_double), intent(in) :: dt
    type(eddy_sampling), intent(in), optional, target :: sampling
    real(c_double), intent(in) :: seconds
    type(eddy_reconstructor_progress), intent(inout), optional, target :: progress
    integer :: outcome
    type(c_ptr) :: field_pointer
    type(c_ptr) :: later_pointer
    type(c_ptr) :: sampling_pointer
    type(c_ptr) :: progress_pointer
    field_pointer = c_null_ptr
    if (present(field)) field_pointer = c_loc(field)
    later_pointer = c_null_ptr
    if (present(later)) later_pointer = c_loc(later)
    sampling_pointer = c_null_ptr
    if (present(sampling)) sampling_pointer = c_loc(sampling)
    progress_pointer = c_null_ptr
    if (present(progress)) progress_pointer = c_loc(progress)
    outcome = c_eddy_reconstructor_train(reconstructor%handle, field_pointer, later_pointer, dt, sampling_pointer,&
        & seconds, progress_pointer)
  end function

  function eddy_reconstructor_load_model(reconstructor, path) result(outcome)
    type(eddy_reconstructor), intent(in) :: reconstructor
    character(*), intent(in), optional :: path
    integer :: outcome
    character(kind=c_char), allocatable, target :: path_text(:)
    type(c_ptr) :: path_pointer
    call to_c_text(path, path_text, path_pointer)
    outcome = c_eddy_reconstructor_load_model(reconstructor%handle, path_pointer)
  end function

  function eddy_reconstructor_save_model(reconstructor, path) result(outcome)
    type(eddy_reconstructor), intent(in) :: reconstructor
    character(*), intent(in), optional :: path
    integer :: outcome
    character(kind=c_char), allocatable, target :: path_text(:)
    type(c_ptr) :: path_pointer
    call to_c_text(path, path_text, path_pointer)
    outcome = c_eddy_reconstructor_save_model(reconstructor%handle, path_pointer)
  end function

  function eddy_saved_list(path, json, capacity, bytes) result(outcome)
    character(*), intent(in), optional :: path
    type(c_ptr), value :: json
    integer(c_size_t), intent(in) :: capacity
    integer(c_size_t), intent(inout), optional, target :: bytes
    integer :: outcome
    character(kind=c_char), allocatable, target :: path_text(:)
    type(c_ptr) :: path_pointer
    type(c_ptr) :: bytes_pointer
    call to_c_text(path, path_text, path_pointer)
    bytes_pointer = c_null_ptr
    if (present(bytes)) bytes_pointer = c_loc(bytes)
    outcome = c_eddy_saved_list(path_pointer, json, capacity, bytes_pointer)
  end function

  function eddy_saved_manifest(path, json, capacity, bytes) result(outcome)
    character(*), intent(in), optional :: path
    type(c_ptr), value :: json
    integer(c_size_t), intent(in) :: capacity
    integer(c_size_t), intent(inout), optional, target :: bytes
    integer :: outcome
    character(kind=c_char), allocatable, target :: path_text(:)
    type(c_ptr) :: path_pointer
    type(c_ptr) :: bytes_pointer
    call to_c_text(path, path_text, path_pointer)
    bytes_pointer = c_null_ptr
    if (present(bytes)) bytes_pointer = c_loc(bytes)
    outcome = c_eddy_saved_manifest(path_pointer, json, capacity, bytes_pointer)
  end function

  function eddy_saved_bytes(path, name, rank, data, capacity, bytes) result(outcome)
    character(*), intent(in), optional :: path
    character(*), intent(in), optional :: name
    integer(c_int64_t), intent(in) :: rank
    type(c_ptr), value :: data
    integer(c_size_t), intent(in) :: capacity
    integer(c_size_t), intent(inout), optional, target :: bytes
    integer :: outcome
    character(kind=c_char), allocatable, target :: path_text(:)
    type(c_ptr) :: path_pointer
    character(kind=c_char), allocatable, target :: name_text(:)
    type(c_ptr) :: name_pointer
    type(c_ptr) :: bytes_pointer
    call to_c_text(path, path_text, path_pointer)
    call to_c_text(name, name_text, name_pointer)
    bytes_pointer = c_null_ptr
    if (present(bytes)) bytes_pointer = c_loc(bytes)
    outcome = c_eddy_saved_bytes(path_pointer, name_pointer, rank, data, capacity, bytes_pointer)
  end function

  function eddy_saved_read(path, name, start, field, execution) result(outcome)
    character(*), intent(in), optional :: path
    character(*), intent(in), optional :: name
    integer(c_int64_t), intent(in), optional, target :: start(*)
    type(eddy_field), intent(in), optional, target :: field
    type(eddy_execution), intent(in), optional, target :: execution
    integer :: outcome
    character(kind=c_char), allocatable, target :: path_text(:)
    type(c_ptr) :: path_pointer
    character(kind=c_char), allocatable, target :: name_text(:)
    type(c_ptr) :: name_pointer
    type(c_ptr) :: start_pointer
    type(c_ptr) :: field_pointer
    type(c_ptr) :: execution_pointer
    call to_c_text(path, path_text, path_pointer)
    call to_c_text(name, name_text, name_pointer)
    start_pointer = c_null_ptr
    if (present(start)) start_pointer = c_loc(start)
    field_pointer = c_null_ptr
    if (present(field)) field_pointer = c_loc(field)
    execution_pointer = c_null_ptr
    if (present(execution)) execution_pointer = c_loc(execution)
    outcome = c_eddy_saved_read(path_pointer, name_pointer, start_pointer, field_pointer, execution_pointer)
  end function

  function eddy_euler_create(setup, execution, solver) result(outcome)
    type(eddy_euler_setup), intent(in), optional, target :: setup
    type(eddy_execution), intent(in), optional, target :: execution
    type(eddy_euler), intent(inout), optional, target :: solver
    integer :: outcome
    type(c_ptr) :: setup_pointer
    type(c_ptr) :: execution_pointer
    type(c_ptr) :: solver_pointer
    setup_pointer = c_null_ptr
    if (present(setup)) setup_pointer = c_loc(setup)
    execution_pointer = c_null_ptr
    if (present(execution)) execution_pointer = c_loc(execution)
    solver_pointer = c_null_ptr
    if (present(solver)) solver_pointer = c_loc(solver)
    outcome = c_eddy_euler_create(setup_pointer, execution_pointer, solver_pointer)
  end function

  function eddy_euler_create_mpi(communicator, setup, execution, solver) result(outcome)
    integer(c_int32_t), intent(in) :: communicator
    type(eddy_euler_setup), intent(in), optional, target :: setup
    type(eddy_execution), intent(in), optional, target :: execution
    type(eddy_euler), intent(inout), optional, target :: solver
    integer :: outcome
    type(c_ptr) :: setup_pointer
    type(c_ptr) :: execution_pointer
    type(c_ptr) :: solver_pointer
    setup_pointer = c_null_ptr
    if (present(setup)) setup_pointer = c_loc(setup)
    execution_pointer = c_null_ptr
    if (present(execution)) execution_pointer = c_loc(execution)
    solver_pointer = c_null_ptr
    if (present(solver)) solver_pointer = c_loc(solver)
    outcome = c_eddy_euler_create_mpi(communicator, setup_pointer, execution_pointer, solver_pointer)
  end function

  function eddy_euler_destroy(solver) result(outcome)
    type(eddy_euler), intent(inout) :: solver
    integer :: outcome
    outcome = c_eddy_euler_destroy(solver%handle)
    solver%handle = c_null_ptr
  end function

  function eddy_euler_set_case(solver, number) result(outcome)
    type(eddy_euler), intent(in) :: solver
    integer(c_int32_t), intent(in) :: number
    integer :: outcome
    outcome = c_eddy_euler_set_case(solver%handle, number)
  end function

  function eddy_euler_set_octants(solver, octants) result(outcome)
    type(eddy_euler), intent(in) :: solver
    real(c_double), intent(in), optional, target :: octants(*)
    integer :: outcome
    type(c_ptr) :: octants_pointer
    octants_pointer = c_null_ptr
    if (present(octants)) octants_pointer = c_loc(octants)
    outcome = c_eddy_euler_set_octants(solver%handle, octants_pointer)
  end function

  function eddy_euler_set_primitive(solver, primitive) result(outcome)
    type(eddy_euler), intent(in) :: solver
    type(eddy_field), intent(in), optional, target :: primitive
    integer :: outcome
    type(c_ptr) :: primitive_pointer
    primitive_pointer = c_null_ptr
    if (present(primitive)) primitive_pointer = c_loc(primitive)
    outcome = c_eddy_euler_set_primitive(solver%handle, primitive_pointer)
  end function

  function eddy_euler_restore(solver, conserved, steps, time) result(outcome)
    type(eddy_euler), intent(in) :: solver
    type(eddy_field), intent(in), optional, target :: conserved
    integer(c_int64_t), intent(in) :: steps
    real(c_double), intent(in) :: time
    integer :: outcome
    type(c_ptr) :: conserved_pointer
    conserved_pointer = c_null_ptr
    if (present(conserved)) conserved_pointer = c_loc(conserved)
    outcome = c_eddy_euler_restore(solver%handle, conserved_pointer, steps, time)
  end function

  function eddy_euler_step(solver) result(outcome)
    type(eddy_euler), intent(in) :: solver
    integer :: outcome
    outcome = c_eddy_euler_step(solver%handle)
  end function

  function eddy_euler_advance(solver, time) result(outcome)
    type(eddy_euler), intent(in) :: solver
    real(c_double), intent(in) :: time
    integer :: outcome
    outcome = c_eddy_euler_advance(solver%handle, time)
  end function

  function eddy_euler_clock(solver, steps, time) result(outcome)
    type(eddy_euler), intent(in) :: solver
    integer(c_int64_t), intent(inout), optional, target :: steps
    real(c_double), intent(inout), optional, target :: time
    integer :: outcome
    type(c_ptr) :: steps_pointer
    type(c_ptr) :: time_pointer
    steps_pointer = c_null_ptr
    if (present(steps)) steps_pointer = c_loc(steps)
    time_pointer = c_null_ptr
    if (present(time)) time_pointer = c_loc(time)
    outcome = c_eddy_euler_clock(solver%handle, steps_pointer, time_pointer)
  end function

  function eddy_euler_conserved(solver, field) result(outcome)
    type(eddy_euler), intent(in) :: solver
    type(eddy_field), intent(inout), optional, target :: field
    integer :: outcome
    type(c_ptr) :: field_pointer
    field_pointer = c_null_ptr
    if (present(field)) field_pointer = c_loc(field)
    outcome = c_eddy_euler_conserved(solver%handle, field_pointer)
  end function

  function eddy_euler_primitive(solver, field) result(outcome)
    type(eddy_euler), intent(in) :: solver
    type(eddy_field), intent(inout), optional, target :: field
    integer :: outcome
    type(c_ptr) :: field_pointer
    field_pointer = c_null_ptr
    if (present(field)) field_pointer = c_loc(field)
    outcome = c_eddy_euler_primitive(solver%handle, field_pointer)
  end function

  function eddy_godunov_create(domain, step, execution, godunov) result(outcome)
    type(eddy_domain), intent(in), optional, target :: domain
    real(c_double), intent(in) :: step
    type(eddy_execution), intent(in), optional, target :: execution
    type(eddy_godunov), intent(inout), optional, target :: godunov
    integer :: outcome
    type(c_ptr) :: domain_pointer
    type(c_ptr) :: execution_pointer
    type(c_ptr) :: godunov_pointer
    domain_pointer = c_null_ptr
    if (present(domain)) domain_pointer = c_loc(domain)
    execution_pointer = c_null_ptr
    if (present(execution)) execution_pointer = c_loc(execution)
    godunov_pointer = c_null_ptr
    if (present(godunov)) godunov_pointer = c_loc(godunov)
    outcome = c_eddy_godunov_create(domain_pointer, step, execution_pointer, godunov_pointer)
  end function

  function eddy_godunov_destroy(godunov) result(outcome)
    type(eddy_godunov), intent(inout) :: godunov
    integer :: outcome
    outcome = c_eddy_godunov_destroy(godunov%handle)
    godunov%handle = c_null_ptr
  end function

  function eddy_godunov_residuals(godunov, levels, count, residuals) result(outcome)
    type(eddy_godunov), intent(in) :: godunov
    type(eddy_field), intent(in), optional, target :: levels(*)
    integer(c_int32_t), intent(in) :: count
    type(eddy_field), intent(in), optional, target :: residuals(*)
    integer :: outcome
    type(c_ptr) :: levels_pointer
    type(c_ptr) :: residuals_pointer
    levels_pointer = c_null_ptr
    if (present(levels)) levels_pointer = c_loc(levels)
    residuals_pointer = c_null_ptr
    if (present(residuals)) residuals_pointer = c_loc(residuals)
    outcome = c_eddy_godunov_residuals(godunov%handle, levels_pointer, count, residuals_pointer)
  end function

  function eddy_godunov_gradients(godunov, levels, count, weights, gradients) result(outcome)
    type(eddy_godunov), intent(in) :: godunov
    type(eddy_field), intent(in), optional, target :: levels(*)
    integer(c_int32_t), intent(in) :: count
    type(eddy_field), intent(in), optional, target :: weights(*)
    type(eddy_field), intent(in), optional, target :: gradients(*)
    integer :: outcome
    type(c_ptr) :: levels_pointer
    type(c_ptr) :: weights_pointer
    type(c_ptr) :: gradients_pointer
    levels_pointer = c_null_ptr
    if (present(levels)) levels_pointer = c_loc(levels)
    weights_pointer = c_null_ptr
    if (present(weights)) weights_pointer = c_loc(weights)
    gradients_pointer = c_null_ptr
    if (present(gradients)) gradients_pointer = c_loc(gradients)
    outcome = c_eddy_godunov_gradients(godunov%handle, levels_pointer, count, weights_pointer, gradients_pointer)
  end function

  function eddy_turbulence_create(setup, execution, solver) result(outcome)
    type(eddy_turbulence_setup), intent(in), optional, target :: setup
    type(eddy_execution), intent(in), optional, target :: execution
    type(eddy_turbulence), intent(inout), optional, target :: solver
    integer :: outcome
    type(c_ptr) :: setup_pointer
    type(c_ptr) :: execution_pointer
    type(c_ptr) :: solver_pointer
    setup_pointer = c_null_ptr
    if (present(setup)) setup_pointer = c_loc(setup)
    execution_pointer = c_null_ptr
    if (present(execution)) execution_pointer = c_loc(execution)
    solver_pointer = c_null_ptr
    if (present(solver)) solver_pointer = c_loc(solver)
    outcome = c_eddy_turbulence_create(setup_pointer, execution_pointer, solver_pointer)
  end function

  function eddy_turbulence_create_from(setup, velocity, execution, solver) result(outcome)
    type(eddy_turbulence_setup), intent(in), optional, target :: setup
    type(eddy_field), intent(in), optional, target :: velocity
    type(eddy_execution), intent(in), optional, target :: execution
    type(eddy_turbulence), intent(inout), optional, target :: solver
    integer :: outcome
    type(c_ptr) :: setup_pointer
    type(c_ptr) :: velocity_pointer
    type(c_ptr) :: execution_pointer
    type(c_ptr) :: solver_pointer
    setup_pointer = c_null_ptr
    if (present(setup)) setup_pointer = c_loc(setup)
    velocity_pointer = c_null_ptr
    if (present(velocity)) velocity_pointer = c_loc(velocity)
    execution_pointer = c_null_ptr
    if (present(execution)) execution_pointer = c_loc(execution)
    solver_pointer = c_null_ptr
    if (present(solver)) solver_pointer = c_loc(solver)
    outcome = c_eddy_turbulence_create_from(setup_pointer, velocity_pointer, execution_pointer, solver_pointer)
  end function

  function eddy_turbulence_destroy(solver) result(outcome)
    type(eddy_turbulence), intent(inout) :: solver
    integer :: outcome
    outcome = c_eddy_turbulence_destroy(solver%handle)
    solver%handle = c_null_ptr
  end function

  function eddy_turbulence_step(solver) result(outcome)
    type(eddy_turbulence), intent(in) :: solver
    integer :: outcome
    outcome = c_eddy_turbulence_step(solver%handle)
  end function

  function eddy_turbulence_advance(solver, time) result(outcome)
    type(eddy_turbulence), intent(in) :: solver
    real(c_double), intent(in) :: time
    integer :: outcome
    outcome = c_eddy_turbulence_advance(solver%handle, time)
  end function

  function eddy_turbulence_velocity(solver, field) result(outcome)
    type(eddy_turbulence), intent(in) :: solver
    type(eddy_field), intent(inout), optional, target :: field
    integer :: outcome
    type(c_ptr) :: field_pointer
    field_pointer = c_null_ptr
    if (present(field)) field_pointer = c_loc(field)
    outcome = c_eddy_turbulence_velocity(solver%handle, field_pointer)
  end function

  function eddy_turbulence_measure(solver, statistics) result(outcome)
    type(eddy_turbulence), intent(in) :: solver
    type(eddy_turbulence_statistics), intent(inout), optional, target :: statistics
    integer :: outcome
    type(c_ptr) :: statistics_pointer
    statistics_pointer = c_null_ptr
    if (present(statistics)) statistics_pointer = c_loc(statistics)
    outcome = c_eddy_turbulence_measure(solver%handle, statistics_pointer)
  end function

  function eddy_turbulence_spectrum(solver, energies, shells) result(outcome)
    type(eddy_turbulence), intent(in) :: solver
    real(c_double), intent(inout), optional, target :: energies(*)
    integer(c_int64_t), intent(in) :: shells
    integer :: outcome
    type(c_ptr) :: energies_pointer
    energies_pointer = c_null_ptr
    if (present(energies)) energies_pointer = c_loc(energies)
    outcome = c_eddy_turbulence_spectrum(solver%handle, energies_pointer, shells)
  end function

  function eddy_last_error() result(outcome)
    character(:), allocatable :: outcome
    outcome = from_c_text(c_eddy_last_error())
  end function

  function eddy_refuse(message) result(outcome)
    character(*), intent(in), optional :: message
    integer :: outcome
    character(kind=c_char), allocatable, target :: message_text(:)
    type(c_ptr) :: message_pointer
    call to_c_text(message, message_text, message_pointer)
    outcome = c_eddy_refuse(message_pointer)
  end function

  function eddy_version() result(outcome)
    character(:), allocatable :: outcome
    outcome = from_c_text(c_eddy_version())
  end function

  function eddy_trainer_create(training, execution, trainer) result(outcome)
    type(eddy_training), intent(in), optional, target :: training
    type(eddy_execution), intent(in), optional, target :: execution
    type(eddy_trainer), intent(inout), optional, target :: trainer
    integer :: outcome
    type(c_ptr) :: training_pointer
    type(c_ptr) :: execution_pointer
    type(c_ptr) :: trainer_pointer
    training_pointer = c_null_ptr
    if (present(training)) training_pointer = c_loc(training)
    execution_pointer = c_null_ptr
    if (present(execution)) execution_pointer = c_loc(execution)
    trainer_pointer = c_null_ptr
    if (present(trainer)) trainer_pointer = c_loc(trainer)
    outcome = c_eddy_trainer_create(training_pointer, execution_pointer, trainer_pointer)
  end function

  function eddy_trainer_create_mpi(communicator, training, execution, trainer) result(outcome)
    integer(c_int32_t), intent(in) :: communicator
    type(eddy_training), intent(in), optional, target :: training
    type(eddy_execution), intent(in), optional, target :: execution
    type(eddy_trainer), intent(inout), optional, target :: trainer
    integer :: outcome
    type(c_ptr) :: training_pointer
    type(c_ptr) :: execution_pointer
    type(c_ptr) :: trainer_pointer
    training_pointer = c_null_ptr
    if (present(training)) training_pointer = c_loc(training)
    execution_pointer = c_null_ptr
    if (present(execution)) execution_pointer = c_loc(execution)
    trainer_pointer = c_null_ptr
    if (present(trainer)) trainer_pointer = c_loc(trainer)
    outcome = c_eddy_trainer_create_mpi(communicator, training_pointer, execution_pointer, trainer_pointer)
  end function

  function eddy_trainer_destroy(trainer) result(outcome)
    type(eddy_trainer), intent(inout) :: trainer
    integer :: outcome
    outcome = c_eddy_trainer_destroy(trainer%handle)
    trainer%handle = c_null_ptr
  end function

  function eddy_trainer_offer(trainer, field, progress) result(outcome)
    type(eddy_trainer), intent(in) :: trainer
    type(eddy_field), intent(in), optional, target :: field
    type(eddy_training_progress), intent(inout), optional, target :: progress
    integer :: outcome
    type(c_ptr) :: field_pointer
    type(c_ptr) :: progress_pointer
    field_pointer = c_null_ptr
    if (present(field)) field_pointer = c_loc(field)
    progress_pointer = c_null_ptr
    if (present(progress)) progress_pointer = c_loc(progress)
    outcome = c_eddy_trainer_offer(trainer%handle, field_pointer, progress_pointer)
  end function

  function eddy_trainer_model(trainer, model) result(outcome)
    type(eddy_trainer), intent(in) :: trainer
    type(eddy_model), intent(inout), optional, target :: model
    integer :: outcome
    type(c_ptr) :: model_pointer
    model_pointer = c_null_ptr
    if (present(model)) model_pointer = c_loc(model)
    outcome = c_eddy_trainer_model(trainer%handle, model_pointer)
  end function

  function eddy_trainer_save(trainer, path) result(outcome)
    type(eddy_trainer), intent(in) :: trainer
    character(*), intent(in), optional :: path
    integer :: outcome
    character(kind=c_char), allocatable, target :: path_text(:)
    type(c_ptr) :: path_pointer
    call to_c_text(path, path_text, path_pointer)
    outcome = c_eddy_trainer_save(trainer%handle, path_pointer)
  end function

  function eddy_trainer_resume(trainer, path) result(outcome)
    type(eddy_trainer), intent(in) :: trainer
    character(*), intent(in), optional :: path
    integer :: outcome
    character(kind=c_char), allocatable, target :: path_text(:)
    type(c_ptr) :: path_pointer
    call to_c_text(path, path_text, path_pointer)
    outcome = c_eddy_trainer_resume(trainer%handle, path_pointer)
  end function

  subroutine to_c_text(text, storage, address)
    character(*), intent(in), optional :: text
    character(kind=c_char), allocatable, target, intent(out) :: storage(:)
    type(c_ptr), intent(out) :: address
    integer :: i
    address = c_null_ptr
    if (.not. present(text)) return
    allocate (storage(len_trim(text) + 1))
    do i = 1, len_trim(text)
      storage(i) = text(i:i)
    end do
    storage(size(storage)) = c_null_char
    address = c_loc(storage)
  end subroutine

  function from_c_text(address) result(text)
    type(c_ptr), intent(in) :: address
    character(:), allocatable :: text
    character(kind=c_char), pointer :: letters(:)
    integer :: i
    interface
      function strlen(address) bind(c, name='strlen')
        import
        type(c_ptr), value :: address
        integer(c_size_t) :: strlen
      end function
    end interface
    call c_f_pointer(address, letters, [strlen(address)])
    allocate (character(size(letters)) :: text)
    do i = 1, size(letters)
      text(i:i) = letters(i)
    end do
  end function

  function stream_pointer(cuda_stream)
    integer(c_intptr_t), intent(in), optional :: cuda_stream
    type(c_ptr) :: stream_pointer
    stream_pointer = c_null_ptr
    if (present(cuda_stream)) stream_pointer = transfer(cuda_stream, stream_pointer)
  end function

end module
