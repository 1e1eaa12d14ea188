// Runs LLVM's NVPTX back end and ptxas.

#include "DeviceCode.h"

#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h"
#include "mlir/Conversion/LLVMCommon/ConversionTarget.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Conversion/MathToLLVM/MathToLLVM.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Target/LLVMIR/Dialect/GPU/GPUToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/NVVM/NVVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "qfuse/Runtime/Outputs.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Module.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Program.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"

using namespace mlir;
using namespace qfuse;
using llvm::createStringError, llvm::Expected;

void cuda::prepareContext(MLIRContext *context) {
  context->loadDialect<cf::ControlFlowDialect>();
  registerGPUDialectTranslation(*context);
  registerLLVMDialectTranslation(*context);
  registerNVVMDialectTranslation(*context);
}

// Unlike those of convert-gpu-to-nvvm, these patterns never call libdevice.
static LogicalResult lowerToLLVM(Operation *module) {
  MLIRContext *context = module->getContext();
  LLVMTypeConverter types(context);
  RewritePatternSet patterns(context);
  populateSCFToControlFlowConversionPatterns(patterns);
  cf::populateControlFlowToLLVMConversionPatterns(types, patterns);
  arith::populateArithToLLVMConversionPatterns(types, patterns);
  populateMathToLLVMConversionPatterns(types, patterns);
  return applyPartialConversion(module, LLVMConversionTarget(*context),
                                std::move(patterns));
}

static const llvm::Target &getTarget(const llvm::Triple &triple) {
  static const llvm::Target *target = [&] {
    LLVMInitializeNVPTXTargetInfo();
    LLVMInitializeNVPTXTarget();
    LLVMInitializeNVPTXTargetMC();
    LLVMInitializeNVPTXAsmPrinter();
    std::string error;
    return llvm::TargetRegistry::lookupTarget(triple, error);
  }();
  return *target;
}

// Kernels arrive unrolled and folded, so LLVM's optimizer is left out.
Expected<std::string> cuda::emitPtx(Operation *module,
                                    const cuda::Architecture &architecture) {
  // Other kernels keep a version that older drivers take.
  bool usesFloat8 = false;
  module->walk([&](LLVM::InlineAsmOp op) {
    usesFloat8 |= op.getAsmString().contains(".e4m3") ||
                  op.getAsmString().contains(".e5m2");
  });
  llvm::LLVMContext context;
  std::unique_ptr<llvm::Module> translated =
      succeeded(lowerToLLVM(module)) ? translateModuleToLLVMIR(module, context)
                                     : nullptr;
  if (!translated)
    return createStringError("it does not translate to LLVM IR");

  llvm::Triple triple("nvptx64-nvidia-cuda");
  llvm::TargetOptions options;
  options.AllowFPOpFusion = llvm::FPOpFusion::Strict;
  std::unique_ptr<llvm::TargetMachine> machine(
      getTarget(triple).createTargetMachine(
          triple, architecture.name, architecture.getPtxFeature(usesFloat8),
          options, {}));
  translated->setTargetTriple(triple);
  translated->setDataLayout(machine->createDataLayout());

  SmallString<0> ptx;
  llvm::raw_svector_ostream stream(ptx);
  llvm::legacy::PassManager passes;
  if (machine->addPassesToEmitFile(passes, stream, nullptr,
                                   llvm::CodeGenFileType::AssemblyFile))
    return createStringError("LLVM cannot write PTX");
  passes.run(*translated);
  return std::string(ptx);
}

Expected<std::vector<uint8_t>> cuda::assemble(StringRef ptx, StringRef arch,
                                              StringRef ptxas) try {
  runtime::TemporaryFolder folder;
  std::string source = folder.get() / "kernel.ptx",
              cubin = folder.get() / "kernel.cubin", log = folder.get() / "log";
  runtime::writeFile(source, ptx);

  std::string failure;
  int status = llvm::sys::ExecuteAndWait(
      ptxas, {ptxas, "--gpu-name", arch, "--output-file", cubin, source},
      std::nullopt, {StringRef(), StringRef(log), StringRef(log)}, 0, 0,
      &failure);
  StringRef wanted = status == 0 ? cubin : log;
  auto output = llvm::MemoryBuffer::getFile(wanted);
  if (!output)
    return llvm::createFileError(wanted, output.getError());
  StringRef bytes = (*output)->getBuffer();
  if (status != 0)
    return createStringError("'" + ptxas + "' failed: " + failure +
                             bytes.trim());
  return std::vector<uint8_t>(bytes.bytes_begin(), bytes.bytes_end());
} catch (const std::runtime_error &error) {
  return createStringError(Twine(error.what()));
}
