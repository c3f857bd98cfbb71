// eddypack.h takes a communicator as its Fortran handle, so that one header serves every MPI. This makes the handle.
#ifndef EDDYPACK_MPI_H
#define EDDYPACK_MPI_H

#include <mpi.h>

#include "eddypack.h"

static inline int32_t eddy_communicator(MPI_Comm communicator) {
    // Outside MPI's lifetime the conversion would end the process, where the library returns an error.
    int initialised = 0, finalised = 0;
    MPI_Initialized(&initialised);
    MPI_Finalized(&finalised);
    return initialised && !finalised ? (int32_t)MPI_Comm_c2f(communicator) : 0;
}

#endif
