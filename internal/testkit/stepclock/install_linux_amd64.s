#include "textflag.h"

// The runtime calls this as C would: the clock is in DI, and SI points to the result.
TEXT clockGettime<>(SB), NOSPLIT|NOFRAME, $0
	MOVQ $228, AX // SYS_clock_gettime
	SYSCALL
	CMPL DI, $0   // CLOCK_REALTIME
	JNE  done
	MOVQ ·behind(SB), CX
	SUBQ CX, (SI)

done:
	RET

TEXT ·install(SB), NOSPLIT, $0-0
	LEAQ clockGettime<>(SB), AX
	MOVQ AX, runtime·vdsoClockgettimeSym(SB)
	RET
