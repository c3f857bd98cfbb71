// eddypack for C++11 and later: the calls of eddypack.h, with RAII and exceptions.
#ifndef EDDYPACK_HPP
#define EDDYPACK_HPP

#include <algorithm>
#include <complex>
#include <cstdint>
#include <cstdio>
#include <exception>
#include <memory>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <vector>

#include "eddypack.h"

namespace eddy {

class Error : public std::runtime_error {
public:
    explicit Error(eddy_status status) : std::runtime_error(eddy_last_error()), status_(status) {}
    eddy_status status() const noexcept { return status_; }

private:
    eddy_status status_;
};

// Throws for any call of the C interface that failed.
inline void check(eddy_status status) {
    if (status != EDDY_OK) throw Error(status);
}

// Owns any handle of the C interface, such as Handle<eddy_compressor, eddy_compressor_destroy>.
template <class T, eddy_status (*destroy)(T *)>
class Handle {
public:
    // Calls `create` with these arguments, and then the place for the handle.
    template <class... Parameters, class... Arguments>
    explicit Handle(eddy_status (*create)(Parameters...), Arguments... arguments) {
        T *made = nullptr;
        check(create(arguments..., &made));
        pointer_.reset(made);
    }
    T *get() const noexcept { return pointer_.get(); }

protected:
    struct Destroy {
        void operator()(T *pointer) const noexcept { destroy(pointer); }
    };
    std::unique_ptr<T, Destroy> pointer_;
};

// One number for each axis, of any integer type.
struct Axes {
    template <class... Integers>
    Axes(Integers... each) : count(sizeof...(each)), values{static_cast<int64_t>(each)...} {}
    int32_t count;
    int64_t values[3];

    // For a field of `dimensions` axes.
    void copy_to(int64_t *to, int32_t dimensions) const {
        if (count != dimensions) check(eddy_refuse("expected one number for each of the field's axes"));
        std::copy_n(values, 3, to);
    }
};

constexpr eddy_dtype dtype_of(const float *) { return EDDY_F32; }
constexpr eddy_dtype dtype_of(const double *) { return EDDY_F64; }
constexpr eddy_dtype dtype_of(const std::complex<float> *) { return EDDY_C32; }
constexpr eddy_dtype dtype_of(const std::complex<double> *) { return EDDY_C64; }
constexpr eddy_dtype dtype_of(const int32_t *) { return EDDY_I32; }
constexpr eddy_dtype dtype_of(const int64_t *) { return EDDY_I64; }

// A view of an array in host or device memory, by default contiguous and in C order. The shape leaves out the halo.
template <class T>
class Field {
public:
    Field(T *data, Axes shape) {
        raw_.data = data;
        raw_.dtype = dtype_of(data);
        shape.copy_to(raw_.shape, raw_.dimensions = shape.count);
    }
    // Each component behind its own pointer.
    Field(const std::vector<T *> &components, Axes shape) : Field(static_cast<T *>(nullptr), shape) {
        pointers_ = std::make_shared<std::vector<const void *>>(components.begin(), components.end());
        raw_.component_data = pointers_->data();
        raw_.components = static_cast<int32_t>(components.size());
    }

    Field &halo(int64_t width) { return std::fill_n(raw_.halo, 3, width), *this; }
    Field &halos(Axes widths) { return widths.copy_to(raw_.halo, raw_.dimensions), *this; }
    Field &strides(Axes values) { return values.copy_to(raw_.strides, raw_.dimensions), *this; }
    Field &fortran_order() { return raw_.order = EDDY_FORTRAN_ORDER, *this; }
    Field &components(int32_t count, int64_t stride = 0) {
        return raw_.components = count, raw_.component_stride = stride, *this;
    }

    const eddy_field *get() const noexcept { return &raw_; }
    const eddy_field *writable() const noexcept {
        static_assert(!std::is_const<T>::value, "this call writes to the field");
        return &raw_;
    }

private:
    eddy_field raw_{};
    std::shared_ptr<std::vector<const void *>> pointers_;
};

template <class T>
Field<T> field(T *data, Axes shape) {
    return {data, shape};
}

// The settings of one compression. The functions below make one from a bound.
class Options {
public:
    Options(eddy_bound_kind kind, double value) { raw_.bound = {kind, value}; }
    Options &fill(double value) { return fill_ = {value}, *this; }
    Options &effort(eddy_effort value) { return raw_.effort = value, *this; }
    Options &codec(eddy_codec value) { return raw_.codec = value, *this; }
    Options &name(const std::string &value) { return name_ = value, *this; }
    // The model must outlive the calls that use these options.
    Options &model(const eddy_model *value, bool apart = false, bool always = false) {
        return raw_.model = value, raw_.model_apart = apart, raw_.model_always = always, *this;
    }
    Options &ranges(const std::vector<eddy_range> &values) { return ranges_ = values, *this; }

    eddy_bound bound() const noexcept { return raw_.bound; }

    // Points into this object.
    eddy_options resolve(const eddy_field *field) const {
        if (!ranges_.empty() && ranges_.size() != static_cast<size_t>(std::max(field->components, 1)))
            check(eddy_refuse("`ranges` needs one for each component"));
        eddy_options raw = raw_;
        raw.size = sizeof raw;
        raw.fill = fill_.empty() ? nullptr : fill_.data();
        raw.name = name_.empty() ? nullptr : name_.c_str();
        raw.ranges = ranges_.empty() ? nullptr : ranges_.data();
        return raw;
    }

private:
    eddy_options raw_{};
    std::vector<double> fill_;
    std::string name_;
    std::vector<eddy_range> ranges_;
};

inline Options lossless() { return {EDDY_LOSSLESS, 0}; }
inline Options absolute(double error) { return {EDDY_ABSOLUTE, error}; }
inline Options relative(double share_of_range) { return {EDDY_RELATIVE, share_of_range}; }
inline Options pointwise(double share_of_value) { return {EDDY_POINTWISE, share_of_value}; }
inline Options psnr(double decibels) { return {EDDY_PSNR, decibels}; }
inline Options at_most(size_t bytes) { return {EDDY_SIZE, static_cast<double>(bytes)}; }
inline Options ratio(double at_least) { return {EDDY_RATIO, at_least}; }

class Execution {
public:
    Execution() { raw_.size = sizeof raw_; }
    Execution &cuda_stream(void *stream) { return raw_.cuda_stream = stream, *this; }
    Execution &threads(int64_t count) { return raw_.threads = count, *this; }
    Execution &scratch_limit(int64_t bytes) { return raw_.scratch_limit = bytes, *this; }
    const eddy_execution *get() const noexcept { return &raw_; }

private:
    eddy_execution raw_{};
};

// A view of a stream in host or device memory.
struct Bytes {
    Bytes(const void *first, size_t count) : data(first), size(count) {}
    Bytes(const std::vector<uint8_t> &bytes) : Bytes(bytes.data(), bytes.size()) {}
    const void *data;
    size_t size;
};

inline eddy_info read_info(Bytes stream) {
    eddy_info info{};
    info.size = sizeof info;
    return check(eddy_read_info(stream.data, stream.size, &info)), info;
}

template <class T>
size_t max_stream_bytes(const Field<T> &field) {
    size_t capacity = 0;
    return check(eddy_max_stream_bytes(field.get(), &capacity)), capacity;
}

class Compressor : public Handle<eddy_compressor, eddy_compressor_destroy> {
public:
    explicit Compressor(const Execution &execution = {}) : Handle(eddy_compressor_create, execution.get()) {}

    void set_stream(void *cuda_stream) { check(eddy_compressor_set_stream(get(), cuda_stream)); }

    // Into host or device memory. Returns the stream's length.
    template <class T>
    size_t compress(const Field<T> &field, const Options &options, void *stream, size_t capacity) {
        eddy_options raw = options.resolve(field.get());
        size_t bytes = 0;
        return check(eddy_compress(get(), field.get(), &raw, stream, capacity, &bytes)), bytes;
    }
    template <class T>
    std::vector<uint8_t> compress(const Field<T> &field, const Options &options) {
        // Left uninitialised, so that only the pages that the stream reaches are touched.
        size_t capacity = max_stream_bytes(field);
        std::unique_ptr<uint8_t[]> room(new uint8_t[capacity]);
        return {room.get(), room.get() + compress(field, options, room.get(), capacity)};
    }

    template <class T>
    void decompress(Bytes stream, const Field<T> &field) {
        check(eddy_decompress(get(), stream.data, stream.size, field.writable()));
    }
    // The box of the field's shape that begins at `start`.
    template <class T>
    void decompress(Bytes stream, Axes start, const Field<T> &field) {
        int64_t first[3];
        start.copy_to(first, field.get()->dimensions);
        check(eddy_decompress_region(get(), stream.data, stream.size, first, field.writable()));
    }
    template <class T>
    void preview(Bytes stream, int32_t factor, const Field<T> &field) {
        check(eddy_preview(get(), stream.data, stream.size, factor, field.writable()));
    }
    void verify(Bytes stream) { check(eddy_verify(get(), stream.data, stream.size)); }
};

// When a Checkpoint writes, and what it keeps.
class Settings {
public:
    Settings &every_steps(int64_t steps) { return raw_.every_steps = steps, *this; }
    Settings &every_seconds(double seconds) { return raw_.every_seconds = seconds, *this; }
    Settings &wall_seconds(double seconds) { return raw_.wall_seconds = seconds, *this; }
    Settings &keep(int64_t count) { return raw_.keep = count, *this; }
    Settings &train(double share_of_time) { return raw_.train = share_of_time, *this; }
    Settings &overrides(const std::string &path) { return overrides_ = path, *this; }
    Settings &effort(eddy_effort value) { return raw_.effort = value, *this; }
    Settings &read_only() { return raw_.read_only = 1, *this; }

    // Points into this object.
    eddy_checkpoint_settings resolve() const {
        eddy_checkpoint_settings raw = raw_;
        raw.size = sizeof raw;
        raw.overrides = overrides_.empty() ? nullptr : overrides_.c_str();
        return raw;
    }

private:
    eddy_checkpoint_settings raw_{};
    std::string overrides_;
};

// Where an array lies in the global grid, and how it is stored: by default it is the whole field, without loss.
class Variable {
public:
    Variable &box(Axes global_shape, Axes start) {
        global_shape.copy_to(raw_.global_shape, global_shape.count);
        return start.copy_to(raw_.start, global_shape.count), *this;
    }
    Variable &bound(const Options &options) { return raw_.bound = options.bound(), *this; }
    Variable &fill(double value) { return fill_ = {value}, *this; }
    Variable &spacing(double x, double y = 0, double z = 0) { return set(raw_.spacing, x, y, z); }
    Variable &origin(double x, double y = 0, double z = 0) { return set(raw_.origin, x, y, z); }

    // Points into this object.
    eddy_variable resolve() const {
        eddy_variable raw = raw_;
        raw.size = sizeof raw;
        raw.fill = fill_.empty() ? nullptr : fill_.data();
        return raw;
    }

private:
    Variable &set(double *to, double x, double y, double z) { return to[0] = x, to[1] = y, to[2] = z, *this; }
    eddy_variable raw_{};
    std::vector<double> fill_;
};

// A directory of checkpoints. It keeps no address: step and restart take the arrays as they are then, in the order
// that they were added, as Fields or as one std::vector<eddy_field>. Opening, restart, step, due, wait and close are
// collective.
class Checkpoint {
public:
    // For one process.
    explicit Checkpoint(const std::string &directory, const Settings &settings = {}, const Execution &execution = {}) {
        auto raw = settings.resolve();
        check(eddy_checkpoint_open(directory.c_str(), &raw, execution.get(), &handle_));
    }
    // `communicator` comes from eddy_communicator, in eddypack_mpi.h.
    Checkpoint(int32_t communicator, const std::string &directory, const Settings &settings = {},
               const Execution &execution = {}) {
        auto raw = settings.resolve();
        check(eddy_checkpoint_open_mpi(communicator, directory.c_str(), &raw, execution.get(), &handle_));
        has_peers_ = true;
    }
    Checkpoint(const Checkpoint &) = delete;
    Checkpoint &operator=(const Checkpoint &) = delete;

    // Closes, and prints any failure. An exception that may be this rank's alone leaves the handle open instead,
    // since closing would wait for ranks that never come.
    ~Checkpoint() {
        if (has_peers_ && !failed_together_ && exceptions() > exceptions_) return;
        if (eddy_checkpoint_close(handle_) != EDDY_OK) std::fprintf(stderr, "eddypack: %s\n", eddy_last_error());
    }
    eddy_checkpoint *get() const noexcept { return handle_; }

    template <class T>
    void add(const std::string &name, const Field<T> &field, const Variable &variable = {}) {
        auto raw = variable.resolve();
        check(eddy_checkpoint_register(get(), name.c_str(), field.get(), &raw));
    }
    void remove_all() { check(eddy_checkpoint_unregister_all(get())); }

    // An empty name means the latest. With no checkpoint yet, `found` is zero and the arrays are untouched.
    eddy_restart_info restart(const std::string &name, const std::vector<eddy_field> &fields) {
        eddy_restart_info info{};
        info.size = sizeof info;
        return together(eddy_checkpoint_restart(get(), name.c_str(), fields.data(), count(fields), &info)), info;
    }
    template <class... T>
    eddy_restart_info restart(const std::string &name, const Field<T> &...fields) {
        return restart(name, std::vector<eddy_field>{*fields.writable()...});
    }
    template <class... T>
    eddy_restart_info restart(const Field<T> &...fields) {
        return restart("", fields...);
    }

    eddy_step_outcome step(int64_t step, double time, const std::vector<eddy_field> &fields) {
        eddy_step_outcome outcome = EDDY_NOT_DUE;
        return together(eddy_checkpoint_step(get(), step, time, fields.data(), count(fields), &outcome)), outcome;
    }
    template <class... T>
    eddy_step_outcome step(int64_t number, double time, const Field<T> &...fields) {
        return step(number, time, std::vector<eddy_field>{*fields.get()...});
    }
    bool due(int64_t step) {
        bool is_due = false;
        return together(eddy_checkpoint_due(get(), step, &is_due)), is_due;
    }
    void request() { check(eddy_checkpoint_request(get())); }
    void set_stream(void *cuda_stream) { check(eddy_checkpoint_set_stream(get(), cuda_stream)); }
    void wait() { together(eddy_checkpoint_wait(get())); }
    void close() {
        eddy_checkpoint *handle = handle_;
        handle_ = nullptr;
        check(eddy_checkpoint_close(handle));
    }

    void set_real(const char *name, double value) { check(eddy_checkpoint_set_real(get(), name, value)); }
    void set_integer(const char *name, int64_t value) { check(eddy_checkpoint_set_integer(get(), name, value)); }
    void set_text(const char *name, const std::string &value) {
        check(eddy_checkpoint_set_text(get(), name, value.c_str()));
    }
    void set_bytes(const char *name, Bytes bytes) {
        check(eddy_checkpoint_set_bytes(get(), name, bytes.data, bytes.size));
    }

    double get_real(const char *name) {
        double value = 0;
        return check(eddy_checkpoint_get_real(get(), name, &value)), value;
    }
    int64_t get_integer(const char *name) {
        int64_t value = 0;
        return check(eddy_checkpoint_get_integer(get(), name, &value)), value;
    }
    std::string get_text(const char *name) { return read<std::string>(eddy_checkpoint_get_text, name); }
    std::vector<uint8_t> get_bytes(const char *name, int64_t rank) {
        return read<std::vector<uint8_t>>(eddy_checkpoint_get_bytes, name, rank);
    }
    eddy_variable_info variable_info(const char *name) {
        eddy_variable_info info{};
        info.size = sizeof info;
        return check(eddy_checkpoint_variable_info(get(), name, &info)), info;
    }

private:
    static int64_t count(const std::vector<eddy_field> &fields) { return static_cast<int64_t>(fields.size()); }
    static int exceptions() noexcept {
#ifdef __cpp_lib_uncaught_exceptions
        return std::uncaught_exceptions();
#else
        return std::uncaught_exception();
#endif
    }
    void together(eddy_status status) { failed_together_ = status != EDDY_OK, check(status); }

    // Asks for the size, and then for the contents.
    template <class Container, class Get, class... Arguments>
    Container read(Get call, Arguments... arguments) {
        size_t bytes = 0;
        eddy_status status = call(get(), arguments..., nullptr, 0, &bytes);
        if (status != EDDY_BUFFER_TOO_SMALL) check(status);
        Container contents(bytes, 0);
        if (bytes > 0) check(call(get(), arguments..., &contents[0], bytes, &bytes));
        return contents;
    }

    eddy_checkpoint *handle_ = nullptr;
    int exceptions_ = exceptions();
    bool has_peers_ = false, failed_together_ = false;
};

// GPU memory, for hosts that have no CUDA toolkit.
template <class T>
class DeviceArray : private Handle<void, eddy_device_free> {
public:
    explicit DeviceArray(size_t count, int32_t device = EDDY_CURRENT_DEVICE)
        : Handle(eddy_device_allocate, device, count > SIZE_MAX / sizeof(T) ? SIZE_MAX : count * sizeof(T)),
          count_(count) {}
    explicit DeviceArray(const std::vector<T> &values) : DeviceArray(values.size()) {
        check(eddy_copy(get(), values.data(), count_ * sizeof(T), nullptr));
    }
    T *data() const noexcept { return static_cast<T *>(get()); }
    size_t size() const noexcept { return count_; }
    std::vector<T> to_host(void *cuda_stream = nullptr) const {
        std::vector<T> values(count_);
        check(eddy_copy(values.data(), get(), count_ * sizeof(T), cuda_stream));
        return values;
    }

private:
    size_t count_;
};

}  // namespace eddy

#endif
