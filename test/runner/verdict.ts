export interface Verdict {
  readonly passed: number;
  readonly failed: number;
  readonly skipped: number;
}

/** Counts a file's top-level tests. A file that ends badly, stops short of its plan or tests nothing has failed. */
export function verdictOn(tap: string, exitCode: number | null): Verdict {
  const points = tap.match(/^(not )?ok\b.*/gm) ?? [];
  const failed = points.filter((line) => line.startsWith('not')).length;
  const skipped = points.filter((line) => /^ok\b.* # (SKIP|TODO)/.test(line)).length;
  const plan = /^1\.\.(\d+)(?: # (.*))?$/m.exec(tap);
  const isSkippedWhole = plan?.[1] === '0' && plan[2] !== undefined && plan[2] !== 'no tests found';
  const isWhole = exitCode === 0 && Number(plan?.[1]) === points.length && (points.length > 0 || isSkippedWhole);
  return {
    passed: points.length - failed - skipped,
    failed: isWhole ? failed : Math.max(failed, 1),
    skipped: isSkippedWhole ? 1 : skipped,
  };
}

/** The failures with their diagnostics, or the end of the output if it names none. */
export function excerptOf(tap: string): string {
  const failures = tap.match(/^ *not ok\b.*(\n( +)---\n[\s\S]*?\n\2\.\.\.$)?/gm);
  const lines = failures ? failures.join('\n').split('\n').slice(0, 150) : tap.split('\n').slice(-30);
  return lines.map((line) => line.slice(0, 400)).join('\n');
}
