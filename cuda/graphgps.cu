// The layers of the paper's model. The structs of the same names in src/reconstruct/paper/layers/ explain these.
#include "graphgps/exphormer.cuh"
#include "graphgps/graph.cuh"
#include "graphgps/mamba.cuh"
#include "graphgps/norm.cuh"

struct Shuffle {
    unsigned *order;
    unsigned keys[4], nodes, bits;

    __device__ void at(size_t place) const {
        unsigned node = place;
        do {
            for (unsigned key : keys) {
                node = (node * 0x9e3779b1 + key) & ((1u << bits) - 1);
                node ^= node >> (bits / 2 + 1);
            }
        } while (node >= nodes);
        order[place] = node, order[nodes + node] = place;
    }
};
TASK(shuffle_nodes, Shuffle)
