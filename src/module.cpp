#include "bindings.hpp"
#include "dispatch.hpp"

PYBIND11_MODULE(_core, module) {
    using namespace gdfast;
    module.doc() = "gdfast's compiled passes and update loop. Private: see _core.pyi.";
    module.def("instruction_sets", instruction_sets);
    py::class_<BoundDataset> dataset(module, "Dataset");
    dataset
        .def(py::init<const std::string&, Features, OptionalArray, OptionalArray, OptionalArray>())
        .def("standardised", &BoundDataset::standardised);
    bind_passes(dataset);
    bind_descend(dataset);
}
