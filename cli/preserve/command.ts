import type { Command } from 'commander';

export function addPreserveCommands(_program: Command): void {}
