/** A pin that fits is warmed. One that does not fetches nothing, and keeps up to `keepBytes` of what is there. */
export interface Share {
  fits: boolean;
  keepBytes: number;
}

/** Gives room to the oldest pins first. What is left over goes to the oldest that does not fit. */
export function shareBudget(needs: readonly number[], budgetBytes: number): Share[] {
  let leftBytes = budgetBytes;
  const fitting = needs.map((needBytes) => {
    const fits = needBytes <= leftBytes;
    if (fits) leftBytes -= needBytes;
    return fits;
  });
  const firstOver = fitting.indexOf(false);
  return fitting.map((fits, index) => ({
    fits,
    keepBytes: fits ? Infinity : index === firstOver ? leftBytes : 0,
  }));
}
