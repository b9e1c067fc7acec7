//! The function that fills the host's fault record, and then fails a device assert. A `trap` would
//! also end the other processes that share a GPU through MPS.
//!
//! It is the same for every module and target, so it is written in PTX and takes none of LLVM's time.

use itertools::Itertools;
use wr_abi::FaultRecord;

/// No kernel's name has a `$`.
pub const HANDLER: &str = "wr$fail";

/// The driver prints a line for each thread that fails an assert. So the threads that find the
/// record taken read it this many times first, by when its writer has ended the launch.
const READS_BEFORE_ASSERT: u32 = 1 << 12;

/// The driver prints `wr fault:SITE: wr fault: block: […], thread: […] Assertion …`.
const ASSERT_TEXT: &[u8] = b"wr fault\0";

/// What takes the place of LLVM's declaration, without the dot of its first directive.
pub fn definition() -> String {
    let text_len = ASSERT_TEXT.len();
    let text = ASSERT_TEXT.iter().join(", ");
    let (claimed, written) = (FaultRecord::CLAIMED, FaultRecord::WRITTEN);
    let site = FaultRecord::SITE_OFFSET;
    let block = FaultRecord::BLOCK_OFFSET;
    let thread = FaultRecord::THREAD_OFFSET;
    let [first, second, third] = [0, 8, 16].map(|offset| FaultRecord::VALUES_OFFSET + offset);
    format!(
        "extern .func __assertfail(.param .b64 message, .param .b64 file, .param .b32 line, \
.param .b64 function, .param .b64 character_size);
.global .align 1 .b8 wr$fault[{text_len}] = {{{text}}};
.func {HANDLER}(.param .b32 wr$site, .param .b64 wr$first, .param .b64 wr$second, \
.param .b64 wr$third, .param .b64 wr$record)
{{
	.reg .pred %holds, %is_patient;
	.reg .b32 %site, %state, %reads, %index, %place, %extent;
	.reg .b64 %record, %value, %wide;
	ld.param.b32 %site, [wr$site];
	ld.param.b64 %record, [wr$record];
	setp.eq.b64 %holds, %record, 0;
	@%holds bra wr$assert;
	cvta.to.global.u64 %record, %record;
	mov.b32 %reads, {READS_BEFORE_ASSERT};
	atom.global.cas.b32 %state, [%record], 0, {claimed};
	setp.ne.b32 %holds, %state, 0;
	@%holds bra wr$wait;
	st.volatile.global.b32 [%record+{site}], %site;
	mov.u32 %index, %ctaid.z;
	mov.u32 %extent, %nctaid.y;
	mov.u32 %place, %ctaid.y;
	mad.lo.s32 %index, %index, %extent, %place;
	mov.u32 %extent, %nctaid.x;
	mov.u32 %place, %ctaid.x;
	mul.wide.u32 %value, %index, %extent;
	cvt.u64.u32 %wide, %place;
	add.s64 %value, %value, %wide;
	st.volatile.global.b64 [%record+{block}], %value;
	mov.u32 %index, %tid.z;
	mov.u32 %extent, %ntid.y;
	mov.u32 %place, %tid.y;
	mad.lo.s32 %index, %index, %extent, %place;
	mov.u32 %extent, %ntid.x;
	mov.u32 %place, %tid.x;
	mad.lo.s32 %index, %index, %extent, %place;
	st.volatile.global.b32 [%record+{thread}], %index;
	ld.param.b64 %value, [wr$first];
	st.volatile.global.b64 [%record+{first}], %value;
	ld.param.b64 %value, [wr$second];
	st.volatile.global.b64 [%record+{second}], %value;
	ld.param.b64 %value, [wr$third];
	st.volatile.global.b64 [%record+{third}], %value;
	membar.sys;
	st.volatile.global.b32 [%record], {written};
	membar.sys;
	mov.b32 %reads, 0;
wr$wait:
	// An assert ends every thread, so none may fail it while the record is half written.
	ld.volatile.global.b32 %state, [%record];
	setp.eq.b32 %holds, %state, {claimed};
	setp.gt.s32 %is_patient, %reads, 0;
	add.s32 %reads, %reads, -1;
	or.pred %holds, %holds, %is_patient;
	@%holds bra wr$wait;
wr$assert:
	{{
	.param .b64 wr$message;
	.param .b64 wr$file;
	.param .b32 wr$line;
	.param .b64 wr$function;
	.param .b64 wr$size;
	mov.b64 %value, wr$fault;
	cvta.global.u64 %value, %value;
	st.param.b64 [wr$message], %value;
	st.param.b64 [wr$file], %value;
	st.param.b32 [wr$line], %site;
	st.param.b64 [wr$function], %value;
	mov.b64 %value, 1;
	st.param.b64 [wr$size], %value;
	call.uni __assertfail, (wr$message, wr$file, wr$line, wr$function, wr$size);
	}}
	exit;
}}"
    )
}
