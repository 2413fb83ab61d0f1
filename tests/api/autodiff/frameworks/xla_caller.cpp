// Calls a handler as XLA does on a GPU, with frames laid out by XLA's own header.
#include <cstring>
#include <string>
#include <vector>

#include "xla/ffi/api/c_api.h"

static std::string message;
static void* stream;

// The arrays are the inputs and then the outputs. Each has one axis, or none if its length is -1.
extern "C" const char* call(XLA_FFI_Handler* handler, int64_t key, void* its_stream, int inputs,
                            int count, void** addresses, int64_t* lengths) {
  stream = its_stream;
  XLA_FFI_Api api{XLA_FFI_Api_STRUCT_SIZE};
  api.XLA_FFI_Error_Create = [](XLA_FFI_Error_Create_Args* args) {
    message = args->message;
    return reinterpret_cast<XLA_FFI_Error*>(&message);
  };
  api.XLA_FFI_Stream_Get = [](XLA_FFI_Stream_Get_Args* args) -> XLA_FFI_Error* {
    if (args->struct_size >= XLA_FFI_Stream_Get_Args_STRUCT_SIZE)
      args->stream = *reinterpret_cast<void**>(args->ctx);
    return nullptr;
  };
  api.XLA_FFI_DeviceOrdinal_Get = [](XLA_FFI_DeviceOrdinal_Get_Args* args) -> XLA_FFI_Error* {
    args->device_ordinal = args->struct_size >= XLA_FFI_DeviceOrdinal_Get_Args_STRUCT_SIZE ? 0 : -1;
    return nullptr;
  };
  std::vector<XLA_FFI_Buffer> buffers(count);
  std::vector<void*> pointers(count);
  for (int n = 0; n < count; n++) {
    buffers[n] = {XLA_FFI_Buffer_STRUCT_SIZE, nullptr, XLA_FFI_DataType_F32, addresses[n],
                  lengths[n] >= 0, &lengths[n]};
    pointers[n] = &buffers[n];
  }
  XLA_FFI_Scalar scalar{XLA_FFI_DataType_S64, &key};
  void* attribute = &scalar;
  XLA_FFI_CallFrame frame{XLA_FFI_CallFrame_STRUCT_SIZE, nullptr, &api};
  frame.ctx = reinterpret_cast<XLA_FFI_ExecutionContext*>(&stream);
  frame.stage = XLA_FFI_ExecutionStage_EXECUTE;
  frame.args = {XLA_FFI_Args_STRUCT_SIZE, nullptr, inputs, nullptr, pointers.data()};
  frame.rets = {XLA_FFI_Rets_STRUCT_SIZE, nullptr, count - inputs, nullptr, &pointers[inputs]};
  frame.attrs = {XLA_FFI_Attrs_STRUCT_SIZE, nullptr, 1, nullptr, nullptr, &attribute};
  return handler(&frame) ? message.c_str() : nullptr;
}
