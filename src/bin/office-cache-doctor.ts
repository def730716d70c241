#!/usr/bin/env node
import { launch } from './launch.ts';

launch(async (args) => (await import('../cli/doctor.ts')).main(args));
