#!/usr/bin/env node
import { launch } from './launch.ts';

launch(async (args) => (await import('../cli/main.ts')).main(args));
