//! Failing a launch. Each branch for failure ends in a call of the module's fault handler.
//!
//! They must not meet in one block. ptxas would set a convergence barrier aside for that, leave it
//! open on the path that passes, and use it again after the last check. A warp then falls apart
//! where ptxas counts on its being whole. CUDA 13.0 has that fault.

use wr_abi::FaultSite;

use super::{
    fault_handler::HANDLER,
    function::Function,
    memory::FAULT_RECORD,
    module::LIKELY_TRUE,
    value::{I32, Type, Value},
};
use crate::ir::{Check, Operand};

impl Function<'_, '_> {
    /// Unless `ok`, reports the first check that fails.
    pub fn check_all(&mut self, ok: Operand, checks: &[Check]) {
        let ok = self.operand(ok);
        let [passed, failed] = [(); 2].map(|()| self.new_block());
        self.effect(format_args!(
            "br {ok}, label {passed}, label {failed}, !prof !{LIKELY_TRUE}"
        ));

        self.start_block(failed);
        let mut reports: Vec<_> = checks.iter().map(|check| self.report(check)).collect();
        let mut report = reports.pop().expect("there is a check");
        for (check, own) in checks.iter().zip(reports).rev() {
            let passes = self.operand(check.ok);
            for (later, own) in report.iter_mut().zip(own) {
                *later = self.select(&passes, later, &own);
            }
        }
        report.push(Value::symbol(Type::Pointer, FAULT_RECORD));
        let call = self.call_of(Type::Void, HANDLER, &report);
        self.effect(format_args!("call {call} cold noreturn nounwind nomerge"));
        self.effect("unreachable");
        self.start_block(passed);
    }

    /// The number of a check's site, and the three values for the record.
    fn report(&mut self, check: &Check) -> Vec<Value> {
        let (line, column) = self.module.source.position(check.span);
        let (kind, mut operands) = check.fault.for_host();
        let number = self.module.fault_number(FaultSite { line, column, kind });
        operands.resize(3, Operand::usize(0));
        let mut report = vec![Value::integer(I32, number as u32)];
        report.extend(operands.into_iter().map(|operand| self.operand(operand)));
        report
    }
}
