// Waiting and repeating.

/** @param {number} milliseconds */
export function sleep(milliseconds) {
  return new Promise((resolve) => setTimeout(resolve, milliseconds));
}

/**
 * Calls `work` every two seconds while the tab shows, until the signal fires.
 * @param {() => unknown} work
 * @param {AbortSignal} signal
 */
export function repeat(work, signal) {
  if (signal.aborted) return;
  const timer = setInterval(() => document.hidden || work(), 2000);
  signal.addEventListener("abort", () => clearInterval(timer));
}

/**
 * Turns a burst of calls into one run of `work` at once and one afterwards. A run that fails is dropped: the frame
 * shows a lost connection, and its return brings another call.
 * @param {() => Promise<unknown>} work
 */
export function throttled(work) {
  let busy = false;
  let wanted = false;
  return async () => {
    wanted = true;
    if (busy) return;
    busy = true;
    while (wanted) {
      wanted = false;
      await work().catch(console.debug);
      await sleep(400);
    }
    busy = false;
  };
}
