! Assertions for the Fortran tests.
module checks
  use eddypack
  implicit none
contains
  subroutine check(holds, what)
    logical, intent(in) :: holds
    character(*), intent(in) :: what
    if (holds) return
    print *, 'failed: ', what, '; last error: ', eddy_last_error()
    error stop 1
  end subroutine

  subroutine ok(status)
    integer, intent(in) :: status
    call check(status == EDDY_OK, 'a call')
  end subroutine

  subroutine fails(status, cause)
    integer, intent(in) :: status
    character(*), intent(in) :: cause
    call check(status /= EDDY_OK, 'a call that should fail with '//cause)
    call check(index(eddy_last_error(), cause) > 0, 'the cause '//cause)
  end subroutine
end module
