/** Runs `work` with what the end-to-end harness needs of a test, and tears down what it started. */
export async function inScope(work) {
  const teardowns = [];
  let passing = true;
  const tearDown = async () => {
    while (teardowns.length > 0) await teardowns.pop()();
  };
  const interrupt = () => tearDown().then(() => process.exit(130));
  process.once('SIGINT', interrupt).once('SIGTERM', interrupt);
  try {
    return await work({ teardown: (step) => teardowns.push(step), passing: () => passing, setTimeout() {} });
  } catch (error) {
    passing = false;
    throw error;
  } finally {
    await tearDown();
    process.off('SIGINT', interrupt).off('SIGTERM', interrupt);
  }
}
